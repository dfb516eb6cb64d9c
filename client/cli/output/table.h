#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace kerntune::cli {

// Aligned columns of text. No cell is ever cut, and no line ends in blanks.
class Table {
 public:
  enum class Align : uint8_t { left, right };
  struct Column {
    std::string title;
    Align align = Align::left;
  };

  explicit Table(const std::vector<Column>& columns);

  // At most one cell per column; those left out are empty.
  void add(std::vector<std::string> row);
  std::string text() const;

 private:
  std::vector<Align> alignments_;
  std::vector<std::vector<std::string>> rows_;
};

inline constexpr Table::Align kRight = Table::Align::right;

}  // namespace kerntune::cli
