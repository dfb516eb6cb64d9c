#pragma once

#include <cstdint>

namespace kerntune {

struct ResultCounts {
  int64_t winners = 0;
  int64_t searches = 0;
  int64_t trials = 0;
  bool operator==(const ResultCounts&) const = default;
};

}  // namespace kerntune
