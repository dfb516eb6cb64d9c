// A Schedule is the loop structure of each stage, never a list of edits. Each loop is one digit of
// an axis with a role, such as thread or vector, and an operand may be copied at any loop. This
// folder holds the structure, its one spelling as text, and the rules of legality; see
// docs/schedules.md.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tuner/fusion/fusion.h"

namespace kerntune {

// In the order that they nest; `local` and `group` may mix, as may `unroll` and `upcast`. Those
// from `unroll` on form the tile, which is straight-line code.
enum class Role : uint8_t {
  thread,  // Spread over a CPU's threads. On a reduction axis, a second launch combines the parts.
  grid,    // The same, over a GPU's blocks.
  local,   // The threads of a block, along an output axis. Around a `matrix` tile, its warps.
  group,   // The threads of a block that share a reduction.
  serial,
  unroll,  // Copies of a reduction's term that share an accumulator.
  upcast,  // Copies with an accumulator each.
  vector,  // A CPU's lanes.
  matrix,  // The rows, columns and depth of a tensor core's instruction.
};

inline constexpr std::array<std::string_view, 9> kRoleNames{
    "thread", "grid", "local", "group", "serial", "unroll", "upcast", "vector", "matrix"};

constexpr std::string_view name_of(Role role) { return kRoleNames[static_cast<size_t>(role)]; }
constexpr bool is_parallel(Role role) { return role < Role::serial; }
constexpr bool in_block(Role role) { return role == Role::local || role == Role::group; }
constexpr bool in_tile(Role role) { return role >= Role::unroll; }

// One digit of a dimension: (position / stride) % extent. The most significant digit takes the rest
// by ceiling division, so extents need not divide the dimension.
struct Loop {
  Dimension dimension;
  int64_t stride = 1;
  int64_t extent = 1;
  Role role = Role::serial;

  int64_t span() const { return stride * extent; }
  bool operator==(const Loop&) const = default;
};

inline bool is_upcast(const Loop& loop) { return loop.role == Role::upcast; }

// The product of the extents of the chosen loops.
template <typename Number = double, typename Filter>
Number iterations(std::span<const Loop> loops, Filter chosen) {
  Number product = 1;
  for (const Loop& loop : loops) product *= chosen(loop) ? loop.extent : 1;
  return product;
}

inline constexpr int kMostBuffers = 8;

// Just before loops[level], all of an operand that the loops from there on will read is copied to
// scratch, in the order that they read it. On a GPU, a block's threads together copy what all of
// them will read, to shared memory.
struct Staging {
  int level = 0;
  int operand = 0;  // A position in Stage::operands.
  // Only for a GPU: the dimension that is contiguous in the copy, unless it is the source's; and
  // how many iterations of the loop before `level` have a copy at one time.
  std::optional<Dimension> along{};
  int buffers = 1;
  bool swizzled = false;  // The pieces of a row change places, where it would else be padded.

  auto operator<=>(const Staging&) const = default;
};

struct StageSchedule {
  bool inlined = false;     // Computed where it is read. It then has no loops.
  std::vector<Loop> loops;  // Outermost first.
  std::vector<Staging> stagings;
  bool streams = false;  // A CPU's stores of the result bypass its caches.
  bool prefetches =
      false;  // As it reads an input on a CPU, it asks for the next tile's or block's part.
  bool is_epilogue = false;  // Inlined into the stage before it, and not into its readers.

  // The number of leading parallel loops, and of loops outside the tile.
  int parallel_loops() const;
  int outer_loops() const;
  // The product of the extents of the loops with that role.
  double count(Role role) const;
  bool uses_matrix_unit() const { return !loops.empty() && loops.back().role == Role::matrix; }
  bool operator==(const StageSchedule&) const = default;
};

struct Schedule {
  std::vector<StageSchedule> stages;  // One for each of the pipeline's.
  std::vector<Group> groups{};
  // These follow from fusion(). Both are empty if that is plain.
  std::shared_ptr<const FusedPipeline> fused{};
  std::optional<FusionFault> fault{};

  Fusion fusion() const;
  // Sets `fused` or `fault`.
  void fuse(const Pipeline& pipeline);
  // The pipeline whose stages the loops are of.
  const Pipeline& applied_to(const Pipeline& pipeline) const {
    return fused ? fused->pipeline : pipeline;
  }
  const Pipeline& applied_to(Pipeline&&) const = delete;
  bool operator==(const Schedule& other) const {
    return stages == other.stages && groups == other.groups;
  }
};

int64_t extent_of(const Pipeline& pipeline, const Stage& stage, Dimension dimension);
inline bool is_reduced(const Stage& stage, Dimension dimension) {
  return dimension.first >= stage.output_rank;
}
// Whether its iterations give parts that a second launch must combine.
inline bool splits_reduction(const Stage& stage, const Loop& loop) {
  return loop.role <= Role::grid && is_reduced(stage, loop.dimension);
}
bool depends(const Pipeline& pipeline, const Stage& stage, NodeId node, Dimension dimension);

// Those of a block's threads, and of the loops from the staging's level on, that its operand
// depends on: the digits of its buffer.
std::vector<Loop> staged_loops(const Pipeline& pipeline, const Stage& stage,
                               const StageSchedule& schedule, Staging staging);

// Whether the prepare step makes a CPU's copy, once for all calls.
inline bool is_prepared(const Pipeline& pipeline, const Stage& stage, Staging staging) {
  return staging.level == 0 && !stage.placed && !pipeline.is_prepared(stage) &&
         pipeline.is_constant(stage.operands[staging.operand]);
}

bool can_prefetch(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule);

// The partial results that a reduction keeps: of all the parts that it is split into, and between
// its blocks in one thread. Each is 0 if there are none.
double split_results(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule);
double blocked_results(const Stage& stage, const StageSchedule& schedule);

// Roughly what a CPU's stored `tmp` tensors, packed operands and partial results take.
double scratch_bytes(const Pipeline& original, const Schedule& schedule, int threads);

// Brings a stage's schedule to the one spelling of its loop structure: extents are cut to the
// dimension, loops that run once are dropped, and neighbours outside the tile that count as one are
// merged.
void canonicalize(const Pipeline& pipeline, const Stage& stage, StageSchedule& schedule);

}  // namespace kerntune
