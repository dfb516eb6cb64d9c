#include "tuner/space/gpu/chain.h"

#include <algorithm>

#include "tuner/base/interval.h"
#include "tuner/schedule/thread_block.h"
#include "tuner/space/gpu/plan.h"

namespace kerntune {
namespace {

// A warp's sums must fit its registers, and its code stay small.
constexpr int64_t kMostColumns = 256;
constexpr int64_t kMostWarps = 8;
constexpr int64_t kMostUnrolledSteps = 16;

struct Chain {
  const MatrixUnit* unit = nullptr;
  Window rows{};

  int64_t warps() const { return ceil_div(rows.size, unit->m); }
};

StagePlan product_plan(const Pipeline& fused, const Stage& stage, const Chain& chain,
                       const std::vector<Dimension>& sides) {
  StagePlan plan = neutral_plan(stage);
  plan.matrix = 1;
  plan.axes[sides[0].last].local = chain.warps();
  plan.axes[sides[1].last].upcast = ceil_div(extent_of(fused, stage, sides[1]), chain.unit->n);
  plan.axes[sides[2].last].unroll =
      std::min(kMostUnrolledSteps, ceil_div(extent_of(fused, stage, sides[2]), chain.unit->k));
  const auto [of_rows, of_columns] = matrix_product_of(fused, stage)
                                         .value_or(MatrixProduct{})
                                         .by_rows(fused, stage, sides[0])
                                         .factors;
  const auto is_in_tile = [&](NodeId id) {
    return fused.regions.contains(fused.kernel.nodes[id].tensor);
  };
  plan.pack[of_columns.operand] = kPackAsStored;
  if (std::ranges::none_of(fused.nodes_under(of_rows.node), is_in_tile)) {
    plan.pack[of_rows.operand] = kPackAsStored;
  }
  return plan;
}

// For a stage over rows and columns, whether it reduces the columns or not.
StagePlan fragment_plan(const Pipeline& fused, const Stage& stage, const Chain& chain,
                        const std::vector<Dimension>& sides) {
  StagePlan plan = neutral_plan(stage);
  plan.axes[sides[0].last] = {.upcast = chain.unit->m / kFragmentRows,
                              .local = chain.warps() * kFragmentRows,
                              .lanes = kFragmentRows};
  const int64_t run = chain.unit->c.run;
  const int64_t each = round_up(ceil_div(extent_of(fused, stage, sides[1]), kLanesInARow), run);
  plan.axes[sides[1].last] =
      is_reduced(stage, sides[1])
          ? AxisPlan{.vector = run, .unroll = each, .group = kLanesInARow}
          : AxisPlan{.vector = run, .upcast = each, .local = kLanesInARow, .lanes = kLanesInARow};
  return plan;
}

}  // namespace

void add_chain_plans(const Pipeline& fused, const Group& group, const Target& target,
                     StageOptions& options) {
  const auto sides_of = [&](const Stage& stage) {
    return dimensions_of(fused, stage, neutral_plan(stage));
  };
  const auto is_product = [&](const Stage& stage) {
    const std::vector<Dimension> sides = sides_of(stage);
    return sides.size() == 3 && !is_reduced(stage, sides[1]) && reuse_of(fused, stage, sides) &&
           matrix_unit_for(fused, stage, target) != nullptr;
  };
  Chain chain;
  for (const int index : group.stages) {
    const Stage& stage = fused.stages[index];
    if (is_product(stage))
      chain = {matrix_unit_for(fused, stage, target), stage.windows[sides_of(stage)[0].last]};
  }
  if (chain.unit == nullptr || chain.rows.size < chain.unit->m || chain.warps() > kMostWarps)
    return;
  for (const int index : group.stages) {
    const Stage& stage = fused.stages[index];
    const std::vector<Dimension> sides = sides_of(stage);
    if (sides.size() < 2 || is_reduced(stage, sides[0]) ||
        stage.windows[sides[0].last] != chain.rows ||
        extent_of(fused, stage, sides[1]) > kMostColumns) {
      continue;
    }
    std::vector<StagePlan>& plans = options[index];
    if (is_product(stage)) plans.insert(plans.begin(), product_plan(fused, stage, chain, sides));
    if (sides.size() == 2) plans.insert(plans.begin(), fragment_plan(fused, stage, chain, sides));
  }
}

}  // namespace kerntune
