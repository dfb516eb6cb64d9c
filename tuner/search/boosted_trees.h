#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "tuner/search/rows.h"

namespace kerntune {

// A regression by XGBoost, on the calling thread alone. It throws Error if the library fails.
class BoostedTrees {
 public:
  // Needs at least one row.
  BoostedTrees(const Rows& rows, std::span<const float> targets, uint64_t seed);

  std::vector<float> predict(const Rows& rows) const;

 private:
  std::unique_ptr<void, int (*)(void*)> booster_;
};

}  // namespace kerntune
