#pragma once

#include <span>
#include <vector>

namespace kerntune {

// A dense table of features, row by row.
struct Rows {
  size_t count = 0;
  std::vector<float> values;

  size_t width() const { return count == 0 ? 0 : values.size() / count; }
  void add(std::span<const float> row) {
    ++count;
    extend(row);
  }
  // Lengthens the last row.
  void extend(std::span<const float> rest) {
    values.insert(values.end(), rest.begin(), rest.end());
  }
};

}  // namespace kerntune
