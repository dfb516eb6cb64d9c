#include "server/page/html.h"

#include <algorithm>
#include <cctype>

#include "tuner/base/figures.h"

namespace kerntune::page {
namespace {

std::string_view class_of(const Table::Column& column) {
  return column.cells == Table::Cells::number ? "number" : "text";
}

}  // namespace

std::string Html::safe(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    switch (letter) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      default: escaped += letter;
    }
  }
  return escaped;
}

std::string url(std::string_view path,
                const std::vector<std::pair<std::string_view, std::string>>& parameters) {
  std::string whole(path);
  for (const auto& [name, value] : parameters) {
    if (value.empty()) continue;
    whole += fmt::format("{}{}=", whole.size() == path.size() ? '?' : '&', name);
    for (const unsigned char byte : value) {
      whole += std::isalnum(byte) != 0 || byte == '.' ? std::string(1, byte)
                                                      : fmt::format("%{:02X}", byte);
    }
  }
  return whole;
}

void Table::add(const std::vector<Html>& cells) {
  Html row;
  for (size_t i = 0; i < cells.size(); ++i) {
    row += Html::of(R"(<td class="{}">{}</td>)", class_of(columns_.at(i)), cells[i]);
  }
  rows_ += Html::of("<tr>{}</tr>\n", row);
}

Html Table::html() const {
  Html head;
  for (const Column& column : columns_) {
    head += Html::of(R"(<th scope="col" class="{}">{}</th>)", class_of(column), column.title);
  }
  return Html::of(R"(<div class="scroll" role="region" aria-label="{}" tabindex="0">)"
                  "<table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>",
                  name_, head, rows_);
}

Html preformatted(std::string_view content) {
  return Html::of(R"(<pre tabindex="0">{}</pre>)", content);
}

Html folded(std::string_view message) {
  const size_t end = message.find('\n');
  if (end == std::string_view::npos) return Html::of(R"(<div class="message">{}</div>)", message);
  return Html::of(R"(<details class="message"><summary>{}</summary>{}</details>)",
                  message.substr(0, end), preformatted(message.substr(end + 1)));
}

Html bar(std::string_view name, double fraction) {
  fraction = std::clamp(fraction, 0.0, 1.0);
  return Html::of(
      R"(<progress aria-label="{}" value="{:.3f}"></progress><span class="share">{}</span>)", name,
      fraction, percent(fraction));
}

}  // namespace kerntune::page
