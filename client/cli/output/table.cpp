#include "client/cli/output/table.h"

#include <algorithm>

#include "tuner/base/printable.h"

namespace kerntune::cli {

Table::Table(const std::vector<Column>& columns) : rows_(1) {
  for (const Column& column : columns) {
    alignments_.push_back(column.align);
    rows_.front().push_back(column.title);
  }
}

void Table::add(std::vector<std::string> row) {
  row.resize(alignments_.size());
  for (std::string& cell : row) cell = printable(cell);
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

}  // namespace kerntune::cli
