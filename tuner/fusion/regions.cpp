#include "tuner/fusion/regions.h"

#include <algorithm>

#include "tuner/base/interval.h"

namespace kerntune {
namespace {

// Adds scale * b.
void add_scaled(Window& a, const Window& b, int64_t scale) {
  a.offset += scale * b.offset + std::min<int64_t>(scale, 0) * (b.size - 1);
  a.size += std::abs(scale) * (b.size - 1);
  for (const auto& [loop, step] : b.steps) {
    a.steps[loop] += scale * step;
    if (a.steps[loop] == 0) a.steps.erase(loop);
  }
}

// The whole axis, if the window saves nothing.
Window within(Window window, int64_t length) {
  if (window.size >= length) return {length};
  if (!window.steps.empty()) return window;
  window.offset = std::clamp<int64_t>(window.offset, 0, length - window.size);
  return window;
}

Window hull(const Window& a, const Window& b, int64_t length) {
  if (a.steps != b.steps) return {length};
  const int64_t first = std::min(a.offset, b.offset);
  return within({std::max(a.offset + a.size, b.offset + b.size) - first, first, a.steps}, length);
}

class Inference {
 public:
  Inference(const Pipeline& pipeline, const Dataflow& flow, const Group& group)
      : pipeline_(pipeline), flow_(flow), group_(group) {}

  Regions run() && {
    for (int axis = 0; axis < last_.output_rank; ++axis) {
      regions_.counts.push_back(ceil_div(pipeline_.length(last_, axis), group_.tile[axis]));
    }
    regions_.counts.push_back(1);
    for (auto index = group_.stages.rbegin(); index != group_.stages.rend(); ++index) place(*index);
    if (group_.block > 0 && regions_.online.empty()) {
      throw FusionFault{
          group_.stages.back(),
          "an online group needs a reduction over one axis that is longer than a block"};
    }
    for (const int index : group_.stages) check_writes(index);
    return std::move(regions_);
  }

 private:
  void place(int index) {
    const Stage& stage = pipeline_.stages[index];
    std::vector<Window>& windows = regions_.windows[index];
    for (int axis = 0; axis < stage.rank(); ++axis) {
      windows.push_back({pipeline_.length(stage, axis)});
    }
    if (const auto needed = regions_.read.find(stage.target);
        needed != regions_.read.end() && is_read_later(index)) {
      const std::vector<Dimension> digits = pipeline_.digits_of_target(stage);
      for (size_t i = 0; i < digits.size(); ++i) spread(needed->second[i], digits[i], windows);
    } else {
      // The last stage itself, or a sibling of it.
      for (int axis = 0; axis < std::min(stage.output_rank, last_.output_rank); ++axis) {
        if (regions_.counts[axis] > 1 && windows[axis].size == pipeline_.length(last_, axis)) {
          windows[axis] = {group_.tile[axis], 0, {{axis, group_.tile[axis]}}};
        }
      }
    }
    if (joins_online(index)) {
      terms_ = pipeline_.length(stage, stage.output_rank);
      regions_.counts.back() = ceil_div(terms_, group_.block);
      windows.back() = {group_.block, 0, {{group_.block_loop(), group_.block}}};
      regions_.online.insert(index);
    }
    for (const Read& read : flow_.reads(index)) note(index, read);
  }

  bool is_read_later(int index) const {
    const TensorId target = pipeline_.stages[index].target;
    return std::ranges::any_of(
        group_.stages, [&](int other) { return other > index && flow_.reads(other, target); });
  }

  NodeId length_of_terms(int index) const {
    return pipeline_.kernel.axes[pipeline_.stages[index].axes.back()].length;
  }

  // The last reduction does, and so does one of the same length that shares a source with it.
  bool joins_online(int index) const {
    const Stage& stage = pipeline_.stages[index];
    if (group_.block == 0 || stage.rank() != stage.output_rank + 1 ||
        regions_.is_per_block(pipeline_, index)) {
      return false;
    }
    const int64_t terms = pipeline_.length(stage, stage.output_rank);
    if (regions_.online.empty()) return terms > group_.block;
    return terms == terms_ && length_of_terms(index) == length_of_terms(*regions_.online.begin()) &&
           std::ranges::any_of(flow_.reads(index),
                               [&](const Read& read) { return sources_.contains(read.tensor); });
  }

  // From the window of a dimension to those of its digits, which start out whole.
  void spread(Window window, Dimension digits, std::vector<Window>& windows) const {
    for (int axis = digits.first; axis < digits.last; ++axis) {
      int64_t unit = 1;
      for (int lower = axis + 1; lower <= digits.last; ++lower) unit *= windows[lower].size;
      Window high{1, floor_div(window.offset, unit)};
      Window low{window.size, floor_mod(window.offset, unit)};
      Interval reach{low.offset, low.offset + low.size - 1};
      for (const auto& [loop, step] : window.steps) {
        if (step % unit == 0) {
          high.steps[loop] = step / unit;
        } else {
          low.steps[loop] = step;
          reach = reach + Interval{0, regions_.counts[loop] - 1} * Interval::point(step);
        }
      }
      high.offset += floor_div(reach.low, unit);
      high.size = floor_div(reach.high, unit) - floor_div(reach.low, unit) + 1;
      windows[axis] = within(high, windows[axis].size);
      if (!reach.within({0, unit - 1})) return;
      window = low;
    }
    windows[digits.last] = within(window, windows[digits.last].size);
  }

  Window window_of(int index, const std::optional<Affine>& form, int64_t length) const {
    if (!form) return {length};
    const std::vector<AxisId>& axes = pipeline_.stages[index].axes;
    Window window{1, form->constant};
    for (const auto& [axis, slope] : form->slopes) {
      const auto own = std::ranges::find(axes, axis);
      add_scaled(window,
                 own == axes.end() ? Window{pipeline_.kernel.axes[axis].extent}
                                   : regions_.windows.at(index)[own - axes.begin()],
                 slope);
    }
    return within(window, length);
  }

  void note(int index, const Read& read) {
    const std::vector<int64_t>& shape = pipeline_.kernel.tensors[read.tensor].shape;
    const auto [entry, is_new] = regions_.read.try_emplace(read.tensor, shape.size());
    for (size_t i = 0; i < shape.size(); ++i) {
      const Window window = window_of(index, read.indices[i], shape[i]);
      if (window.steps.contains(group_.block_loop())) sources_.insert(read.tensor);
      entry->second[i] = is_new ? window : hull(entry->second[i], window, shape[i]);
    }
  }

  void check_writes(int index) {
    const Stage& stage = pipeline_.stages[index];
    const TensorRole role = pipeline_.kernel.tensors[stage.target].role;
    if (role == TensorRole::tmp &&
        std::ranges::includes(group_.stages, flow_.readers(stage.target))) {
      regions_.local.insert(index);
      return;
    }
    if (!regions_.is_partition(pipeline_, index)) {
      throw FusionFault{index,
                        "the result is used outside the group, so each element must belong to "
                        "exactly one tile"};
    }
    if (role != TensorRole::inout || !regions_.read.contains(stage.target)) return;
    Stage placed = stage;
    placed.windows = regions_.windows.at(index);
    if (regions_.read.at(stage.target) != region_written(pipeline_, placed)) {
      throw FusionFault{index, "one tile would read what another tile overwrites"};
    }
  }

  const Pipeline& pipeline_;
  const Dataflow& flow_;
  const Group& group_;
  const Stage& last_ = pipeline_.stages[group_.stages.back()];
  Regions regions_;
  int64_t terms_ = 0;
  std::set<TensorId> sources_;  // Those that are read block by block.
};

}  // namespace

bool Regions::is_per_block(const Pipeline& pipeline, int stage) const {
  const auto first = windows.at(stage).begin();
  return std::any_of(first, first + pipeline.stages[stage].output_rank, [&](const Window& window) {
    return window.steps.contains(static_cast<int>(counts.size()) - 1);
  });
}

bool Regions::is_partition(const Pipeline& pipeline, int stage) const {
  const Stage& own = pipeline.stages[stage];
  std::vector<int> uses(counts.size());
  for (int axis = 0; axis < own.output_rank; ++axis) {
    const Window& window = windows.at(stage)[axis];
    std::multimap<int64_t, int> by_step;
    for (const auto& [loop, step] : window.steps) by_step.emplace(step, loop);
    int64_t covered = window.size;
    for (const auto& [step, loop] : by_step) {
      if (step != covered) return false;
      covered *= counts[loop];
      ++uses[loop];
    }
    if (window.offset != 0 || covered < pipeline.length(own, axis)) return false;
  }
  for (size_t loop = 0; loop + 1 < counts.size(); ++loop) {
    if (counts[loop] > 1 && uses[loop] != 1) return false;
  }
  return uses.back() == 0;
}

Regions infer_regions(const Pipeline& pipeline, const Dataflow& flow, const Group& group) {
  return Inference(pipeline, flow, group).run();
}

std::vector<Window> region_written(const Pipeline& pipeline, const Stage& stage) {
  std::vector<Window> region;
  for (const Dimension digits : pipeline.digits_of_target(stage)) {
    Window& window = region.emplace_back();
    int64_t unit = 1;
    for (int axis = digits.last; axis >= digits.first; unit *= pipeline.length(stage, axis--)) {
      add_scaled(window, stage.windows[axis], unit);
    }
  }
  return region;
}

}  // namespace kerntune
