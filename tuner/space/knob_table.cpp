#include "tuner/space/knob_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "tuner/schedule/thread_block.h"
#include "tuner/space/cpu/heuristic.h"
#include "tuner/space/cpu/plan.h"
#include "tuner/space/gpu/plan.h"
#include "tuner/space/group_tiling.h"

namespace kerntune {
namespace {

using Values = std::vector<int64_t>;

constexpr Interval kSize{1, int64_t{1} << 50};
constexpr Interval kRank{0, kSize.high};
constexpr Interval kFlag{0, 1};
// The default sizes of a group lie within this factor of the heuristic's.
constexpr int64_t kFusionReach = 4;

Values from_to(int64_t first, int64_t last) {
  Values values(last - first + 1);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// Those up to `extent`, and the first that reaches it.
Values up_to(int64_t extent, Values values) {
  const auto enough = std::ranges::lower_bound(values, extent);
  if (enough != values.end()) values.erase(enough + 1, values.end());
  return values;
}

Values powers_of_two(int64_t limit) {
  Values values;
  for (int64_t value = 1; value <= limit; value *= 2) values.push_back(value);
  return values;
}

Values one_and_divisors(int64_t extent, int64_t least, int64_t most) {
  Values values = from_to(1, most);
  std::erase_if(values, [&](int64_t v) { return v > 1 && (v < least || extent % v != 0); });
  return values;
}

class KnobTableBuilder {
 public:
  KnobTableBuilder(const StageFacts& facts, StagePlan neutral)
      : facts_(facts), neutral_(std::move(neutral)) {}

  std::vector<KnobSpec> for_cpu() && {
    if (stage_.scatter || !stage_.unrolled.empty()) return {};
    add_common(&KnobTableBuilder::add_cpu_axis, kPackWhole);
    if (can_stream(pipeline_, stage_)) {
      const bool is_large =
          pipeline_.kernel.tensors[stage_.target].bytes() > facts_.limits.l2_bytes;
      add({"stream", nullptr, &StagePlan::stream, -1, from_to(0, is_large ? 1 : 0), kFlag});
    }
    return std::move(knobs_);
  }

  std::vector<KnobSpec> for_gpu() && {
    const int64_t has_unit = matrix_unit_for(pipeline_, stage_, facts_.target) != nullptr ? 1 : 0;
    add_common(&KnobTableBuilder::add_gpu_axis, has_unit != 0 ? kPackSwizzled : kPackTransposed);
    if (stage_.reduces()) {
      add({"buffers", nullptr, &StagePlan::buffers, -1, {1, 2, 3, 4}, {1, kMostBuffers}});
      add({"matrix", nullptr, &StagePlan::matrix, -1, from_to(0, has_unit), {0, has_unit}});
    }
    return std::move(knobs_);
  }

 private:
  struct Axis {
    int position;
    bool reduced;
    int64_t extent;
    int64_t reach;  // The last axis of a fused run speaks for all of it.
    Values ranks;
  };

  void add_common(void (KnobTableBuilder::*add_axis)(const Axis&), int64_t last_pack) {
    if (stage_.inlinable) add({"inline", nullptr, &StagePlan::inlined, -1, {0, 1}, kFlag});
    for (int position = 0; position < stage_.rank(); ++position) {
      const bool reduced = position >= stage_.output_rank;
      const int first = reduced ? stage_.output_rank : 0;
      const int last = (reduced ? stage_.rank() : stage_.output_rank) - 1;
      const int64_t extent = pipeline_.extent(stage_, position);
      const Axis axis{position, reduced, extent,
                      extent == 1 ? 1 : extent_of(pipeline_, stage_, {first, position}),
                      from_to(0, extent == 1 ? 0 : std::min(2, last - first))};
      if (position < last) {
        const Dimension run{position, next_long_axis(pipeline_, stage_, position)};
        const bool may_fuse = extent > 1 && keeps_reuse(pipeline_, stage_, run);
        add(axis, "fuse", &AxisPlan::fuse, from_to(0, may_fuse ? 1 : 0), kFlag);
      }
      (this->*add_axis)(axis);
    }
    const Interval packs{kPackNever, last_pack};
    for (int operand = 0; operand < std::ssize(stage_.operands); ++operand) {
      add({"pack", nullptr, nullptr, operand, from_to(packs.low, packs.high), packs});
    }
  }

  void add(KnobSpec knob) {
    knob.neutral = knob.in(neutral_);
    knobs_.push_back(std::move(knob));
  }

  void add(const Axis& axis, std::string_view kind, int64_t AxisPlan::*field, Values values,
           Interval allowed = kSize) {
    add({kind, field, nullptr, axis.position, std::move(values), allowed});
  }

  static Values unrolls(const Axis& axis, int64_t most) {
    Values values = up_to(axis.reach, powers_of_two(most));
    if (axis.extent < 8) values.push_back(axis.extent);
    return values;
  }

  void add_cpu_axis(const Axis& axis) {
    const int64_t lanes = facts_.lanes;
    const int64_t threads = facts_.target.threads;
    add(axis, "vector", &AxisPlan::vector,
        up_to(axis.reach, {1, std::max<int64_t>(1, lanes / 2), lanes}), {1, kMostLanes});
    add(axis, "upcast", &AxisPlan::upcast,
        up_to(axis.reach,
              axis.reduced ? powers_of_two(8) : Values{1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16}));
    if (axis.reduced) {
      add(axis, "unroll", &AxisPlan::unroll, unrolls(axis, 8));
      add(axis, "group", &AxisPlan::group, up_to(axis.extent, {1, threads}));
    } else {
      add(axis, "thread", &AxisPlan::thread, up_to(std::min(axis.extent, threads) - 1, {0, 1}),
          kFlag);
    }
    Values blocks = block_sizes(axis.reach);
    blocks.push_back(axis.extent);
    add(axis, "block", &AxisPlan::block, blocks);
    add(axis, "order", &AxisPlan::order, axis.ranks, kRank);
    add(axis, "inner", &AxisPlan::inner, axis.ranks, kRank);
  }

  void add_gpu_axis(const Axis& axis) {
    const Values threads = up_to(axis.reach, powers_of_two(facts_.limits.block_threads));
    add(axis, "vector", &AxisPlan::vector, up_to(axis.reach, powers_of_two(8)), {1, kMostLanes});
    if (axis.reduced) {
      add(axis, "unroll", &AxisPlan::unroll, unrolls(axis, 32));
      add(axis, "group", &AxisPlan::group, threads);
      add(axis, "block", &AxisPlan::block, up_to(axis.reach, {1, 16, 32, 64, 128}));
      add(axis, "split", &AxisPlan::split, up_to(axis.reach / 16, powers_of_two(1024)));
    } else {
      add(axis, "upcast", &AxisPlan::upcast, up_to(axis.reach, {1, 2, 3, 4, 6, 7, 8, 12, 16}));
      add(axis, "local", &AxisPlan::local, threads);
      add(axis, "lanes", &AxisPlan::lanes,
          up_to(axis.reach, powers_of_two(warp_of(facts_.limits))));
      const bool has_rows = axis.position + 1 < stage_.output_rank && axis.extent > 1;
      add(axis, "swizzle", &AxisPlan::swizzle,
          up_to(has_rows ? axis.reach / 64 : 1, {1, 4, 8, 16}));
    }
    add(axis, "order", &AxisPlan::order, axis.ranks, kRank);
  }

  const StageFacts& facts_;
  const Pipeline& pipeline_ = facts_.pipeline;
  const Stage& stage_ = facts_.stage;
  StagePlan neutral_;
  std::vector<KnobSpec> knobs_;
};

}  // namespace

std::string KnobSpec::name(const StageNames& names) const {
  if (stage_field != nullptr)
    return fmt::format("{}{}{}", names.knob_prefix, kind, names.knob_suffix);
  return fmt::format("{}{}.{}", names.knob_prefix, kind,
                     (axis_field != nullptr ? names.axes : names.operands)[position]);
}

std::vector<KnobSpec> cpu_knobs(const StageFacts& facts) {
  return KnobTableBuilder(facts, plain_plan(facts.pipeline, facts.stage)).for_cpu();
}

std::vector<KnobSpec> gpu_knobs(const StageFacts& facts) {
  return KnobTableBuilder(facts, neutral_plan(facts.stage)).for_gpu();
}

std::vector<KnobSpec> fusion_knobs(const Pipeline& pipeline, int stage,
                                   const std::vector<Plan>& plans) {
  const auto is_used = [&](int64_t StagePlan::*field) {
    return std::ranges::any_of(plans, [&](const Plan& plan) { return plan[stage].*field > 0; });
  };
  const auto around = [&](const Values& sizes, auto used) {
    Values values;
    for (const int64_t size : sizes) {
      const auto is_near = [&](const Plan& plan) {
        const int64_t own = used(plan[stage]);
        return own > 0 && size <= kFusionReach * own && own <= kFusionReach * size;
      };
      if (std::ranges::any_of(plans, is_near)) values.push_back(size);
    }
    return values;
  };
  std::vector<KnobSpec> knobs;
  if (is_used(&StagePlan::epilogue))
    knobs.push_back({"epilogue", nullptr, &StagePlan::epilogue, -1, {}, kFlag});
  if (is_used(&StagePlan::prefetch))
    knobs.push_back({"prefetch", nullptr, &StagePlan::prefetch, -1, {0}, kFlag});
  if (is_used(&StagePlan::at)) knobs.push_back({"at", nullptr, &StagePlan::at, -1, {}, kRank});
  const Stage& own = pipeline.stages[stage];
  for (int axis = 0; axis < own.output_rank; ++axis) {
    const Values sizes = around(tile_sizes(pipeline.length(own, axis)),
                                [&](const StagePlan& plan) { return plan.axes[axis].tile; });
    if (!sizes.empty()) knobs.push_back({"tile", &AxisPlan::tile, nullptr, axis, sizes, kRank});
  }
  if (is_used(&StagePlan::online)) {
    const Values powers = powers_of_two(kLargestOnlineBlock);
    knobs.push_back({"online",
                     nullptr,
                     &StagePlan::online,
                     -1,
                     around(powers, std::mem_fn(&StagePlan::online)),
                     {0, kLargestOnlineBlock}});
    const auto parts = [](const StagePlan& plan) { return plan.parts > 1 ? plan.parts : 0; };
    knobs.push_back({"parts",
                     nullptr,
                     &StagePlan::parts,
                     -1,
                     around(powers, parts),
                     {1, kMostOnlineBlocks},
                     1});
  }
  return knobs;
}

std::vector<int64_t> kopt_values(const Pipeline& pipeline, const Stage& stage,
                                 const KnobSpec& knob) {
  if (knob.stage_field == &StagePlan::inlined) return {};
  if (knob.axis_field == nullptr) return {knob.neutral};
  const int64_t extent = pipeline.extent(stage, knob.position);
  const bool reduced = knob.position >= stage.output_rank;
  if (knob.axis_field == (reduced ? &AxisPlan::unroll : &AxisPlan::upcast)) {
    return one_and_divisors(extent, 1, 8);
  }
  if (knob.axis_field == (reduced ? &AxisPlan::group : &AxisPlan::local)) {
    return one_and_divisors(extent, 4, 512);
  }
  // A CPU has no grid, so its threads stay for the search to place.
  return knob.axis_field == &AxisPlan::thread ? Values{} : Values{knob.neutral};
}

int next_long_axis(const Pipeline& pipeline, const Stage& stage, int axis) {
  int next = axis + 1;
  while (next + 1 < stage.rank() && pipeline.extent(stage, next) == 1) ++next;
  return next;
}

}  // namespace kerntune
