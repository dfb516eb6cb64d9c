#include "tuner/space/grouping.h"

#include <algorithm>

#include "tuner/pipeline/addressing.h"
#include "tuner/space/group_tiling.h"

namespace kerntune {
namespace {

// These bound the heuristic's time.
constexpr size_t kMostMembers = 12;
constexpr int kMostAttempts = 64;
// A smaller gain is within the noise of a measurement.
constexpr double kLeastGainBytes = 256 << 10;
// A stage with this many times fewer points than another is cheap to compute again.
constexpr double kRowRatio = 16;

// A group, and the inlining that it needs.
struct Choice {
  TiledGroup tiled;
  std::vector<Inlining> inlining;
  bool skips = false;  // Whether a mask lets it skip blocks.
};

class Grouper {
 public:
  Grouper(const Pipeline& pipeline, Fusion plain, const Target& target)
      : original_(pipeline),
        goals_(family_of(target).tile_goals(target)),
        on_gpu_(target.is_gpu()),
        packs_constants_(!on_gpu_ && std::ranges::none_of(pipeline.kernel.tensors,
                                                          [&](const Tensor& tensor) {
                                                            return pipeline.is_outsized(tensor);
                                                          })),
        best_(std::move(plain)) {}

  std::vector<Fusion> run() && {
    for (int index = 1; index < count(); ++index) try_epilogue(index);
    const Fusion ungrouped = best_;
    // A shared expression that is too large to store whole is worth storing in a tile.
    for (int index = 0; index < count(); ++index) {
      if (original_.stages[index].is_shared) best_.inlining[index] = Inlining::none;
    }
    if (!attempt(best_)) best_ = ungrouped;
    merged_ = fuse(original_, best_).pipeline;
    for (int index = 0; index < count(); ++index) {
      if (stays_apart(merged_.stages[index])) taken_.insert(index);
    }
    std::vector<Choice> others;
    for (int last = count() - 1; last >= 0; --last) {
      if (best_.inlining[last] != Inlining::none || taken_.contains(last)) continue;
      const std::vector<Choice> choices = best_ending_at(last);
      if (choices.empty()) continue;
      best_ = with(best_, choices[0]);
      taken_.insert(choices[0].tiled.group.stages.begin(), choices[0].tiled.group.stages.end());
      others.insert(others.end(), choices.begin() + 1, choices.end());
    }
    for (int index = 0; index < count(); ++index) {
      if (!taken_.contains(index) && best_.inlining[index] == Inlining::none)
        best_.inlining[index] = ungrouped.inlining[index];
    }
    std::vector<Fusion> fusions;
    if (!best_.is_plain()) fusions.push_back(best_);
    for (const Choice& other : others) {
      Fusion fusion = best_;
      std::erase_if(fusion.groups, [&](const Group& group) {
        return group.stages.back() == other.tiled.group.stages.back();
      });
      fusions.push_back(with(std::move(fusion), other));
    }
    if (!best_.groups.empty() && !ungrouped.is_plain()) fusions.push_back(ungrouped);
    return fusions;
  }

 private:
  int count() const { return static_cast<int>(original_.stages.size()); }

  // In a group, a constant factor would be packed again on every call.
  bool stays_apart(const Stage& stage) const {
    const auto is_constant_factor = [&](NodeId operand) {
      const std::vector<AxisId>& axes = merged_.free_axes[operand];
      return packs_constants_ && stage.reduces() && axes.size() > 1 &&
             merged_.kernel.points(axes) < merged_.kernel.points(stage.axes) &&
             merged_.is_constant(operand);
    };
    return stage.scatter || !stage.unrolled.empty() || merged_.is_prepared(stage) ||
           std::ranges::any_of(stage.operands, is_constant_factor);
  }

  std::optional<FusedPipeline> attempt(const Fusion& fusion) const {
    try {
      return fuse(original_, fusion);
    } catch (const FusionFault&) {
      return std::nullopt;
    }
  }

  static Fusion with(Fusion fusion, const Choice& choice) {
    const Group& group = choice.tiled.group;
    for (int index = 0; index <= group.stages.back(); ++index) {
      if (choice.inlining[index] != Inlining::none) fusion.inlining[index] = choice.inlining[index];
    }
    for (const int index : group.stages) fusion.inlining[index] = Inlining::none;
    fusion.groups.push_back(group);
    std::ranges::sort(fusion.groups, {}, [](const Group& one) { return one.stages.back(); });
    return fusion;
  }

  void try_epilogue(int index) {
    int source = index - 1;
    while (source > 0 && best_.inlining[source] != Inlining::none) --source;
    if (best_.inlining[index] != Inlining::none || original_.stages[index].reduces() ||
        !original_.stages[source].reduces())
      return;
    Fusion fusion = best_;
    fusion.inlining[index] = Inlining::as_epilogue;
    if (attempt(fusion)) best_ = std::move(fusion);
  }

  // The stages before `last` that feed it or share an input with it, nearest first.
  std::vector<int> relatives_of(int last, const Dataflow& flow) const {
    std::vector<int> stages{last};
    for (int index = last - 1; index >= 0 && stages.size() < kMostMembers; --index) {
      if (best_.inlining[index] != Inlining::none || taken_.contains(index)) continue;
      const auto is_related = [&](int member) {
        return flow.reads(member, merged_.stages[index].target) ||
               std::ranges::any_of(flow.reads(index), [&](const Read& read) {
                 return flow.reads(member, read.tensor);
               });
      };
      if (std::ranges::any_of(stages, is_related)) stages.push_back(index);
    }
    return stages;
  }

  // The options for the set of relatives that gains most, best first.
  std::vector<Choice> best_ending_at(int last) {
    const Dataflow flow(merged_, best_.inlining);
    std::vector<Choice> best;
    for (std::vector<int> relatives = relatives_of(last, flow); relatives.size() > 1;
         relatives.pop_back()) {
      const std::vector<int> stages(relatives.rbegin(), relatives.rend());
      const double most = shared_traffic(merged_, flow, stages) +
                          goals_.launch_bytes * static_cast<double>(stages.size() - 1);
      if (most <= (best.empty() ? kLeastGainBytes : best[0].tiled.gain) ||
          ++attempts_ > kMostAttempts)
        break;
      std::vector<Choice> choices = options_for(stages);
      if (!choices.empty() && (best.empty() || choices[0].tiled.gain > best[0].tiled.gain))
        best = std::move(choices);
    }
    return best;
  }

  std::vector<Choice> options_for(const std::vector<int>& stages) const {
    std::vector<Choice> choices;
    if (auto rows = choose(stages, best_.inlining, false)) choices.push_back(std::move(*rows));
    // A stage that reads a running result can only be part of a term if it is inlined.
    double largest = 0;
    for (const int index : stages)
      largest = std::max(largest, merged_.kernel.points(merged_.stages[index].axes));
    double widest = 0;
    for (const int index : stages)
      widest = std::max(widest, static_cast<double>(merged_.outputs(merged_.stages[index])));
    for (const double most_points : {0.0, widest / kRowRatio, largest}) {
      std::vector<Inlining> inlining = best_.inlining;
      std::vector<int> rest = stages;
      std::erase_if(rest, [&](int index) {
        const Stage& stage = merged_.stages[index];
        const bool goes = stage.inlinable && index != stages.back() &&
                          merged_.kernel.points(stage.axes) <= most_points;
        if (goes) inlining[index] = Inlining::into_readers;
        return goes;
      });
      if (most_points > 0 && rest == stages) continue;
      std::optional<Choice> online = choose(rest, inlining, true);
      if (!online) continue;
      // Few whole rows fit a GPU's block, and each block reads all that its rows share.
      const auto is_better_than = [&](const TiledGroup& rows) {
        return !rows.fits || (on_gpu_ && online->tiled.gain > rows.gain + kLeastGainBytes);
      };
      const bool leads =
          choices.empty() || online->skips ||
          (online->tiled.fits && most_points < largest && is_better_than(choices[0].tiled));
      choices.insert(leads ? choices.begin() : choices.end(), std::move(*online));
      break;
    }
    return choices;
  }

  std::optional<Choice> choose(std::vector<int> stages, const std::vector<Inlining>& inlining,
                               bool online) const {
    const Dataflow flow(merged_, inlining);
    std::optional<TiledGroup> tiled = tile_group(merged_, flow, stages, online, goals_);
    if (tiled && !tiled->repeated.empty()) {
      const std::vector<int> repeated = tiled->repeated;
      const int last = stages.back();
      std::erase_if(stages, [&](int index) {
        return index != last && std::ranges::count(repeated, index) > 0;
      });
      tiled = stages.size() > 1 ? tile_group(merged_, flow, stages, online, goals_) : std::nullopt;
    }
    if (!tiled || !tiled->fills_device || tiled->gain < kLeastGainBytes) return std::nullopt;
    Choice choice{*tiled, inlining};
    const std::optional<FusedPipeline> fused = attempt(with(best_, choice));
    if (!fused) return std::nullopt;
    const std::optional<OnlineSteps>& steps = fused->group_of(stages.back())->online;
    choice.skips = steps && !steps->idle.empty();
    if (!choice.skips || steps->idle.back().first != stages.back()) return choice;
    // A block is skipped only if it is masked for all of a tile's rows.
    Choice narrow = choice;
    Group& group = narrow.tiled.group;
    for (size_t axis = 0; axis < group.tile.size(); ++axis) {
      if (fused->pipeline.depends(steps->idle.back().second,
                                  merged_.stages[stages.back()].axes[axis]))
        group.tile[axis] = std::min(group.tile[axis], group.block);
    }
    return attempt(with(best_, narrow)) ? narrow : choice;
  }

  const Pipeline& original_;
  TileGoals goals_;
  bool on_gpu_;
  bool packs_constants_;
  Fusion best_;
  Pipeline merged_;  // With its epilogues.
  std::set<int> taken_;
  int attempts_ = 0;
};

}  // namespace

std::vector<Fusion> heuristic_fusions(const Pipeline& pipeline, const Fusion& plain,
                                      const Target& target) {
  if (pipeline.stages.size() < 2) return {};
  return Grouper(pipeline, plain, target).run();
}

}  // namespace kerntune
