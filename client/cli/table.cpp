#include "client/cli/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace kerntune::cli {

Table::Table(const std::vector<Column>& columns) : rows_(1) {
  for (const Column& column : columns) {
    alignments_.push_back(column.align);
    rows_.front().push_back(column.title);
  }
}

void Table::add(std::vector<std::string> row) {
  row.resize(alignments_.size());
  rows_.push_back(std::move(row));
}

std::string Table::text() const {
  std::vector<size_t> widths(alignments_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += alignments_[i] == Align::left ? row[i] + padding : padding + row[i];
      line += "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string figure(double value) {
  if (value == 0) return "0";
  const double leading_place = std::floor(std::log10(std::abs(value)));
  return fmt::format("{:.{}f}", value, static_cast<int>(std::clamp(3 - leading_place, 0.0, 9.0)));
}

std::string counted(int64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace kerntune::cli
