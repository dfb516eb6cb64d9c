#pragma once

#include <optional>
#include <set>
#include <vector>

#include "tuner/fusion/fusion.h"
#include "tuner/pipeline/affine.h"

namespace kerntune {

// A load of a stored tensor. An index that is not affine may be anywhere in its dimension.
struct Read {
  TensorId tensor;
  std::vector<std::optional<Affine>> indices;
  auto operator<=>(const Read&) const = default;
};

// What each stage reads, directly or through inlined stages. It is empty for a stage with no loops.
class Dataflow {
 public:
  Dataflow(const Pipeline& pipeline, const std::vector<Inlining>& inlining);

  const std::set<Read>& reads(int stage) const { return reads_[stage]; }
  bool reads(int stage, TensorId tensor) const { return readers(tensor).contains(stage); }
  const std::set<int>& readers(TensorId tensor) const { return readers_[tensor]; }

 private:
  std::vector<std::set<Read>> reads_;
  std::vector<std::set<int>> readers_;
};

}  // namespace kerntune
