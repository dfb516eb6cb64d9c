// Fusion decides where each stage runs: in a launch of its own, inside its readers, as the epilogue
// of the stage before it, or in a group. A group's loops run over the tiles of its last stage. In
// each tile, its other stages compute just the region that is needed, into a buffer of that size.
//
// An online group also loops over blocks of a reduction axis. Its reductions along that axis then
// form one reducer with several values, such as a running maximum and sums that are rescaled when
// the maximum grows.
//
// Fusing is a rewrite of the pipeline. Stages keep their numbers, axes and operands, so each has
// the same kind of schedule wherever it runs. docs/fusion.md has the rules.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "tuner/pipeline/pipeline.h"

namespace kerntune {

// These bound the generated code's size, and the chain of additions in a sum.
inline constexpr size_t kMostGroupStages = 32;
inline constexpr int64_t kLargestOnlineBlock = 2048;
inline constexpr int64_t kMostOnlineBlocks = 2048;

inline constexpr std::string_view kWhatCanBeInlined =
    "only a tmp that has no reduction and reads no inout tensor can be inlined";

enum class Inlining : uint8_t {
  none,
  into_readers,
  as_epilogue,  // Computed from each result of the stage before it, which is then never stored.
};

struct Group {
  std::vector<int> stages;    // Ascending.
  std::vector<int64_t> tile;  // Its size along each output axis of the last stage.
  int64_t block = 0;          // The terms in each block of an online group, or 0.
  int64_t parts = 1;          // The tasks that share those blocks. A second launch joins them.

  // The numbers of its loops in a Window. That of each tile axis is the axis's position.
  int block_loop() const { return static_cast<int>(tile.size()); }
  int part_loop() const { return block_loop() + 1; }
  auto operator<=>(const Group&) const = default;
};

struct Fusion {
  std::vector<Inlining> inlining;  // For each stage.
  std::vector<Group> groups{};     // In the order of their last stages.

  // Whether it leaves the pipeline's stages as they are.
  bool is_plain() const;
  auto operator<=>(const Fusion&) const = default;
};

// Stages by number, in the order that they run.
using Steps = std::vector<int>;

// What an online group does in each tile:
//
//   start
//   for each pass, but after the first only if `alarm` is NaN:
//     reset
//     for each block: `skip` if this is the first pass and the block is idle, else `update`
//     settle
//
// The first pass works with stand-ins for results that are not yet known, and raises the alarm if a
// value is one for which that does not give the formula's result, such as an infinity. Each further
// pass uses the results of the one before as they are.
struct OnlineSteps {
  int64_t blocks = 1;
  int passes = 1;
  AxisId pass = -1;
  TensorId alarm = -1;  // A scalar. Only with several passes.
  Steps start;
  Steps reset;
  Steps update;
  Steps skip;
  Steps settle;
  // A block is idle if each of these conditions holds all through its stage. None means never.
  std::vector<std::pair<int, NodeId>> idle;

  // With several parts, one launch makes the first pass over each part's blocks and then runs
  // `save`. The first pass of a second launch runs `merge` for each part.
  AxisId part = -1;
  Steps save;
  Steps merge;
};

struct GroupSteps {
  Group group;
  std::vector<int64_t> tiles;  // How many there are along each axis.
  Steps before;
  std::optional<OnlineSteps> online{};
  Steps after{};
  std::vector<TensorId> locals{};  // Those that exist only within a tile.

  int64_t tile_count() const;
  // Each stage once, helpers included.
  Steps all() const;
};

struct FusedPipeline {
  // Its first stages are the original's. The rest are helpers of online groups, which need no
  // schedule of their own.
  Pipeline pipeline;
  std::vector<GroupSteps> groups{};
  std::map<int, int> served{};  // From each helper to the stage that it works for.

  // Null for a stage that is in none.
  const GroupSteps* group_of(int stage) const;
};

// Why a fusion is illegal. The text follows "in stage X, ".
struct FusionFault {
  int stage;
  std::string cause;
};

// Throws FusionFault.
FusedPipeline fuse(const Pipeline& pipeline, const Fusion& fusion);

}  // namespace kerntune
