// Markup that cannot take on more markup by accident.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace kerntune::page {

class Html {
 public:
  // Only the program's own text converts to one.
  struct Literal {
    consteval Literal(const char* given) : text(given) {}
    const char* text;
  };

  Html() = default;
  explicit Html(Literal markup) : markup_(markup.text) {}

  // Fills the pattern as fmt does. A string is escaped, so it stays text between tags and within
  // an attribute's double quotes.
  template <typename... Values>
  static Html of(Literal pattern, const Values&... values) {
    Html filled;
    filled.markup_ = fmt::format(fmt::runtime(pattern.text), safe(values)...);
    return filled;
  }

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }

  const std::string& markup() const { return markup_; }
  bool empty() const { return markup_.empty(); }

 private:
  static std::string safe(std::string_view text);
  static std::string_view safe(const Html& html) { return html.markup_; }
  static double safe(double number) { return number; }
  static int64_t safe(int64_t number) { return number; }
  static int safe(int number) { return number; }
  static size_t safe(size_t number) { return number; }

  std::string markup_;
};

inline Html text(std::string_view content) { return Html::of("{}", content); }

// "path?name=value&...", encoded. Empty values are left out.
std::string url(std::string_view path,
                const std::vector<std::pair<std::string_view, std::string>>& parameters);

// A table that scrolls sideways where it does not fit, also from the keyboard.
class Table {
 public:
  enum class Cells : uint8_t { text, number };
  struct Column {
    std::string_view title;
    Cells cells = Cells::text;
  };

  Table(std::string_view name, std::vector<Column> columns)
      : name_(name), columns_(std::move(columns)) {}

  // One cell for each column.
  void add(const std::vector<Html>& cells);
  Html html() const;

 private:
  std::string name_;
  std::vector<Column> columns_;
  Html rows_;
};

inline constexpr Table::Cells kNumber = Table::Cells::number;

// Source code or a message, with its line breaks.
Html preformatted(std::string_view content);
// A message's first line. If there are more, it opens to show them.
Html folded(std::string_view message);
// A bar beside its percentage.
Html bar(std::string_view name, double fraction);

}  // namespace kerntune::page
