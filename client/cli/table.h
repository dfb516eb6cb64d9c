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

// Four significant digits at any magnitude, never with an exponent: "0.001234", "12.30", "12345".
std::string figure(double value);

// "1 trial", "2 trials".
std::string counted(int64_t count, const std::string& noun);

}  // namespace kerntune::cli
