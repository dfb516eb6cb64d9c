#pragma once

#include <map>
#include <optional>

#include "tuner/pipeline/pipeline.h"

namespace kerntune {

// An index that is a constant plus a multiple of each axis, and cannot wrap.
struct Affine {
  std::map<AxisId, int64_t> slopes{};  // None is 0.
  int64_t constant = 0;
  auto operator<=>(const Affine&) const = default;
};

// a + scale * b. Empty if either is, or the result is too large to be sure of.
std::optional<Affine> scaled_sum(const Kernel& kernel, const std::optional<Affine>& a,
                                 const std::optional<Affine>& b, int64_t scale);

// Empty for any other kind of node.
std::optional<Affine> affine_of(const Pipeline& pipeline, NodeId index);

}  // namespace kerntune
