#include "tuner/schedule/legality.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace kerntune {
namespace {

using Fault = std::optional<std::string>;

// These bound the generated code's size, and so the compiler's time, and the scratch memory.
constexpr double kMostInlinedNodes = 2000;
constexpr double kMostBufferElements = 1 << 28;

// What differs between the families of schedules. The rest of a GPU's is in gpu_legality.cpp.
struct FamilyRules {
  std::string_view other_family;
  std::vector<Role> foreign_roles;
  std::string_view nesting;
  double most_tile_copies;
  bool streams = false;
  bool stages_in_shared_memory = false;
  Fault (*check_rest)(const CheckedStage&) = nullptr;
  Fault (*check_group)(const Schedule&, const GroupSteps&, const Target&) = nullptr;
};

const FamilyRules& rules_for(const Target& target) {
  static const FamilyRules cpu{
      .other_family = "GPU",
      .foreign_roles = {Role::grid, Role::local, Role::group, Role::matrix},
      .nesting = "thread, serial, unroll or upcast, then at most one vector",
      .most_tile_copies = 512,
      .streams = true};
  static const FamilyRules gpu{
      .other_family = "CPU",
      .foreign_roles = {Role::thread, Role::vector},
      .nesting = "grid, local or group, serial, unroll or upcast, then matrix",
      .most_tile_copies = 2048,
      .stages_in_shared_memory = true,
      .check_rest = why_illegal_on_gpu,
      .check_group = why_illegal_on_gpu};
  return target.is_gpu() ? gpu : cpu;
}

struct StageChecker : CheckedStage {
  const FamilyRules& rules = rules_for(target);

  Fault check() const {
    if (schedule.inlined) {
      if (stage.inlinable || schedule.is_epilogue) return std::nullopt;
      return std::string(kWhatCanBeInlined);
    }
    if (Fault fault = check_digits()) return fault;
    if (Fault fault = check_device()) return fault;
    if (Fault fault = check_roles()) return fault;
    if (Fault fault = check_sizes()) return fault;
    for (const Staging& staging : schedule.stagings) {
      if (Fault fault = check_staging(staging)) {
        return fmt::format("pack({}) {}", names.operands[staging.operand], *fault);
      }
    }
    if (rules.check_rest == nullptr) return std::nullopt;
    return rules.check_rest(*this);
  }

  // For each dimension, how many positions its digits count through from 0 with no gap or overlap.
  // It is 0 if they have one.
  static std::map<Dimension, int64_t> spans(std::vector<Loop> loops) {
    std::ranges::sort(loops, {}, &Loop::stride);
    std::map<Dimension, int64_t> result;
    for (const Loop& loop : loops) {
      int64_t& span = result.try_emplace(loop.dimension, 1).first->second;
      span = loop.stride == span ? loop.span() : 0;
    }
    return result;
  }

  Fault check_digits() const {
    std::vector<int> uses(stage.rank());
    for (const auto& [dimension, span] : spans(schedule.loops)) {
      if (span < extent_of(pipeline, stage, dimension)) {
        return fmt::format(
            "the digits of {0} must cover it exactly once, as in {0}/12 {0}/4%3 {0}%4",
            name(dimension));
      }
      for (int axis = dimension.first; axis <= dimension.last; ++axis) ++uses[axis];
    }
    for (int axis = 0; axis < stage.rank(); ++axis) {
      if (uses[axis] > 1) return names.axes[axis] + " is fused in two different ways";
      if (uses[axis] == 0 && pipeline.extent(stage, axis) > 1) {
        return names.axes[axis] + " has no loop";
      }
    }
    return std::nullopt;
  }

  Fault check_device() const {
    if (schedule.streams && (!rules.streams || !can_stream(pipeline, stage))) {
      return "stream() is for a CPU, and a stage that writes an out tensor";
    }
    if (stage.scatter && target.is_gpu()) return "scatter() is for a CPU";
    if (schedule.prefetches && (!rules.streams || !can_prefetch(pipeline, stage, schedule))) {
      return "prefetch() is for a CPU, and a stage in a group or one that packs a constant";
    }
    for (const Loop& loop : schedule.loops) {
      if (std::ranges::count(rules.foreign_roles, loop.role) > 0) {
        return fmt::format("the role {} is for a {}, and the device is {}", name_of(loop.role),
                           rules.other_family, name_of(target.kind));
      }
    }
    return std::nullopt;
  }

  Fault check_roles() const {
    const auto depth = [](Role role) {
      return role == Role::group ? Role::local : role == Role::upcast ? Role::unroll : role;
    };
    Role previous = Role::thread;
    for (const Loop& loop : schedule.loops) {
      if (previous == Role::vector || depth(loop.role) < depth(previous)) {
        return fmt::format("loops must nest as {}", rules.nesting);
      }
      previous = loop.role;
      if (stage.placed && loop.role <= Role::grid) {
        return fmt::format(
            "the role {} is for a stage outside any group, since a group's tiles take it",
            name_of(loop.role));
      }
      if (loop.role == Role::thread && loop.span() < extent_of(pipeline, stage, loop.dimension)) {
        return "only the most significant digit of " + name(loop.dimension) + " can be a thread";
      }
      if (loop.role == Role::unroll && !is_reduced(stage, loop.dimension)) {
        return name(loop.dimension) + " is an output axis: use upcast, not unroll";
      }
      if (loop.role == Role::vector &&
          (loop.stride != 1 || loop.extent > kMostLanes || !is_power_of_two(loop.extent))) {
        return "a vector is an axis's least significant digit, with 2, 4, 8 or 16 lanes";
      }
    }
    return std::nullopt;
  }

  Fault check_sizes() const {
    const double copies = schedule.count(Role::unroll) * schedule.count(Role::upcast);
    const double most_copies = rules.most_tile_copies;
    if (copies > most_copies) {
      return fmt::format("the tile has {} copies, and at most {} are allowed", copies, most_copies);
    }
    if (std::max(split_results(pipeline, stage, schedule), blocked_results(stage, schedule)) >
        kMostBufferElements) {
      return "the reduction would keep more than 2^28 partial results";
    }
    return std::nullopt;
  }

  Fault check_staging(const Staging& staging) const {
    if (std::ranges::count(schedule.stagings, staging.operand, &Staging::operand) > 1) {
      return "appears twice";
    }
    if (staging.level > schedule.outer_loops()) return "must stand before the tile";
    if (rules.stages_in_shared_memory) {
      if (staging.level < schedule.parallel_loops()) {
        return "must stand after all grid, local and group loops";
      }
    } else if (staging.level > 0 && staging.level < schedule.parallel_loops()) {
      return "must stand before or after all thread loops";
    } else if (staging.along || staging.buffers > 1 || staging.swizzled) {
      return "takes 'along', 'buffers' and 'swizzled' only on a GPU";
    }
    double elements = 1;
    for (const auto& [dimension, span] : spans(staged_loops(pipeline, stage, schedule, staging))) {
      if (span == 0) return "must enclose the least significant digits of " + name(dimension);
      elements *= static_cast<double>(span);
      for (int axis = dimension.first; axis <= dimension.last; ++axis) {
        if (pipeline.has_run_time_length(stage, axis) && is_prepared(pipeline, stage, staging))
          return "is prepared once, so it cannot run along " + name(dimension) +
                 ", which has a run-time size";
      }
    }
    if (elements > kMostBufferElements) return "would hold more than 2^28 elements";
    return std::nullopt;
  }
};

// Each load of an inlined tensor is a copy of its expression, so a chain of them multiplies.
Fault check_inlined_size(const Pipeline& pipeline, const Schedule& schedule, size_t index,
                         std::map<TensorId, double>& inlined_nodes) {
  const Stage& stage = pipeline.stages[index];
  if (!schedule.stages[index].inlined || schedule.stages[index].is_epilogue) return std::nullopt;
  double nodes = 0;
  for (NodeId id : pipeline.nodes_under(stage.value)) {
    const auto inlined = inlined_nodes.find(pipeline.kernel.nodes[id].tensor);
    nodes += inlined == inlined_nodes.end() ? 1 : 1 + inlined->second;
  }
  inlined_nodes[stage.target] = nodes;
  if (nodes <= kMostInlinedNodes) return std::nullopt;
  return fmt::format("inlining gives more than {} operations", kMostInlinedNodes);
}

}  // namespace

std::optional<std::string> why_illegal(const Pipeline& original,
                                       const std::vector<StageNames>& names,
                                       const Schedule& schedule, const Target& target) {
  const auto in_stage = [&](size_t index, const std::string& cause) {
    return fmt::format("in stage {}, {}", names[index].label, cause);
  };
  if (original.variant.winograd > 0 && !target.winograd) return "winograd() needs --winograd";
  if (schedule.fault) return in_stage(schedule.fault->stage, schedule.fault->cause);
  const Pipeline& pipeline = schedule.applied_to(original);
  std::map<TensorId, double> inlined_nodes;
  for (size_t index = 0; index < original.stages.size(); ++index) {
    const CheckedStage stage{pipeline, pipeline.stages[index], names[index], schedule.stages[index],
                             target};
    Fault fault = StageChecker{stage}.check();
    if (!fault) fault = check_inlined_size(pipeline, schedule, index, inlined_nodes);
    if (fault) return in_stage(index, *fault);
  }
  const auto check_group = rules_for(target).check_group;
  if (!schedule.fused || check_group == nullptr) return std::nullopt;
  for (const GroupSteps& steps : schedule.fused->groups) {
    if (const Fault fault = check_group(schedule, steps, target)) {
      return in_stage(steps.group.stages.back(), *fault);
    }
  }
  return std::nullopt;
}

}  // namespace kerntune
