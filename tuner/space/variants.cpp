#include "tuner/space/variants.h"

#include <algorithm>

#include "tuner/schedule/matrix_product.h"
#include "tuner/target/dot_unit.h"

namespace kerntune {
namespace {

// In the time of one multiply-add. Weights are taken to come from memory, as in a whole model.
constexpr double kCostOfWeight = 8;
constexpr double kCostOfElement = 12;

double rough_cost(const Pipeline& pipeline) {
  double cost = 0;
  for (const Stage& stage : pipeline.stages) {
    const double points = pipeline.kernel.points(stage.axes);
    if (pipeline.is_prepared(stage)) continue;
    cost += stage.reduces() ? points : points * kCostOfElement;
    for (const NodeId operand : stage.operands) {
      if (pipeline.is_constant(operand))
        cost += kCostOfWeight * pipeline.kernel.points(pipeline.free_axes[operand]);
    }
  }
  return cost;
}

// A GPU computes a function again sooner than it stores it. Tensor cores starve on narrow loads.
std::vector<Variant> gpu_variants(const Kernel& kernel, const Target& target) {
  const Variant plain{.scan_radix = 8, .flattens = true};
  Variant transposing = plain;
  transposing.transposes = true;
  const Pipeline pipeline = split_into_stages(kernel, transposing);
  const auto has_unit = [&](const Stage& stage) {
    return stage.rank() > stage.output_rank + 1 &&
           matrix_unit_for(pipeline, stage, target) != nullptr;
  };
  if (pipeline.variant.transposes && std::ranges::any_of(pipeline.stages, has_unit))
    return {transposing, plain};
  return {plain};
}

}  // namespace

// A scan's run fills a CPU's vector.
std::vector<Variant> heuristic_variants(const Kernel& kernel, const Target& target) {
  if (target.is_gpu()) return gpu_variants(kernel, target);
  Variant usual{.scan_radix = std::clamp(target.limits.vector_bytes / 4, 4, kMostLanes),
                .shares = true,
                .scatters = true,
                .flattens = true};
  for (const DType first : {DType::i16, DType::i8, DType::u8}) {
    if (dot_unit(target, first) != nullptr) usual.dot = first;
  }
  if (!target.winograd) return {usual};
  std::multimap<double, Variant> by_cost;
  for (const int tile : {0, 2, 4}) {
    usual.winograd = tile;
    const Pipeline pipeline = split_into_stages(kernel, usual);
    if (pipeline.variant.winograd == tile) by_cost.emplace(rough_cost(pipeline), usual);
  }
  std::vector<Variant> variants;
  for (const auto& [cost, variant] : by_cost) variants.push_back(variant);
  return variants;
}

}  // namespace kerntune
