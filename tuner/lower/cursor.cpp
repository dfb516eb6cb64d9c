#include "tuner/lower/cursor.h"

#include <algorithm>
#include <set>

namespace kerntune {

std::string Cursor::name(Dimension dimension) const {
  std::string joined;
  for (int axis = dimension.first; axis <= dimension.last; ++axis) {
    joined += lowering_->pipeline.kernel.axes[stage_->axes[axis]].name;
  }
  return joined;
}

void Cursor::enter(const Loop& loop) {
  ExprPool& e = exprs();
  const Expr zero = e.integer(0);
  const int64_t count = ceil_div(extent(loop.dimension), loop.stride);
  const auto [entry, is_first] = progress_.try_emplace(loop.dimension, Progress{zero, zero, 0});
  Progress& progress = entry->second;
  const bool in_order = is_first ? loop.extent >= count : loop.span() == progress.counted_stride;

  if (in_order && !in_tile(loop.role)) {
    const Expr counter = e.variable(name(loop.dimension), {0, count - 1});
    const Expr begin = e.scale(progress.counter, loop.extent);
    Expr end = e.apply(Op::minimum, {e.offset(begin, loop.extent), e.integer(count)});
    // Each part and each block of a reduction must run, even with no terms, to leave its result.
    const bool reduces = is_reduced(*stage_, loop.dimension);
    if (has_run_time_end(loop.dimension.first) && !(reduces && loop.role == Role::thread)) {
      const Expr needed = e.quotient_up(reach(loop.dimension), loop.stride);
      end = e.apply(Op::minimum,
                    {end, reduces ? e.apply(Op::maximum, {needed, e.offset(begin, 1)}) : needed});
    }
    entered_.push_back({loop, {counter, begin, end}, e.add(counter, begin, -1)});
    progress = {e.scale(counter, loop.stride), counter, loop.stride};
    return;
  }
  if (loop.role == Role::vector) return enter(loop, e.lane(static_cast<int>(loop.extent)));
  const Expr digit = e.variable(name(loop.dimension), {0, loop.extent - 1});
  enter(loop, digit);
  entered_.back().header = {digit, zero, e.integer(loop.extent), in_tile(loop.role)};
}

void Cursor::enter(const Loop& loop, Expr digit) {
  ExprPool& e = exprs();
  const Expr zero = e.integer(0);
  const Expr moved = e.add(position(loop.dimension), digit, loop.stride);
  progress_.insert_or_assign(loop.dimension, Progress{moved, zero, 0});
  entered_.push_back({loop, {zero, zero, e.integer(1)}, digit});
}

void Cursor::enter_once(const Loop& loop, Expr digit) {
  const Expr variable = exprs().variable(name(loop.dimension), {0, loop.extent - 1});
  enter(loop, variable);
  entered_.back().header = {variable, digit, exprs().offset(digit, 1)};
}

Expr Cursor::position(Dimension dimension) const {
  const auto found = progress_.find(dimension);
  return found == progress_.end() ? exprs().integer(0) : found->second.position;
}

Expr Cursor::index(Dimension dimension, int axis) const {
  ExprPool& e = exprs();
  Expr rest = position(dimension);
  for (int lower = dimension.last; lower > axis; --lower)
    rest = e.quotient(rest, extent({lower, lower}));
  if (axis > dimension.first) rest = e.modulo(rest, extent({axis, axis}));
  return stage_->placed ? e.add(rest, lowering_->origin_of(stage_->windows[axis])) : rest;
}

Expr Cursor::reach(Dimension dimension) const {
  ExprPool& e = exprs();
  const int first = dimension.first;
  Expr length = lowering_->length_of(stage_->axes[first]);
  if (stage_->placed) length = e.add(length, lowering_->origin_of(stage_->windows[first]), -1);
  return e.scale(length, extent(dimension) / extent({first, first}));
}

// Positions past the window have a test of their own, and must not keep this one from folding.
Expr Cursor::is_within_axis(Dimension dimension, int axis) const {
  ExprPool& e = exprs();
  if (has_run_time_end(axis) && axis == dimension.first)
    return e.less(position(dimension), reach(dimension));
  if (!has_run_time_end(axis)) {
    if (!stage_->placed) return e.boolean(true);
    const Window& window = stage_->windows[axis];
    if (e[lowering_->origin_of(window)].range.high + window.size <=
        lowering_->pipeline.length(*stage_, axis))
      return e.boolean(true);
  }
  return e.less(index(dimension, axis), lowering_->length_of(stage_->axes[axis]));
}

Expr Cursor::is_before_end(Dimension dimension) const {
  ExprPool& e = exprs();
  // A run-time end is within the whole axis, but may be past a window.
  const bool needs_no_other = has_run_time_end(dimension.first) && !stage_->placed;
  return e.both(
      needs_no_other ? e.boolean(true) : e.less(position(dimension), e.integer(extent(dimension))),
      is_within_axis(dimension, dimension.first));
}

Expr Cursor::valid(Dimension dimension) const {
  ExprPool& e = exprs();
  Expr all = is_before_end(dimension);
  for (int axis = dimension.first; axis <= dimension.last; ++axis) {
    if (stage_->placed) all = e.both(all, e.less(e.integer(-1), index(dimension, axis)));
    if (axis > dimension.first) all = e.both(all, is_within_axis(dimension, axis));
  }
  return all;
}

Expr Cursor::live(Dimension dimension) const {
  const auto vector = std::ranges::find_if(entered_, [&](const Entered& entered) {
    return entered.loop.role == Role::vector && entered.loop.dimension == dimension;
  });
  if (vector == entered_.end()) return valid(dimension);
  ExprPool::Replacements first_lane{{vector->digit, exprs().integer(0)}};
  return exprs().substitute(is_before_end(dimension), first_lane);
}

Expr Cursor::for_all(Expr (Cursor::*test)(Dimension) const, const Filter& chosen) const {
  std::set<Dimension> seen;
  Expr all = exprs().boolean(true);
  for (const Entered& entered : entered_) {
    if (chosen(entered.loop) && seen.insert(entered.loop.dimension).second) {
      all = exprs().both(all, (this->*test)(entered.loop.dimension));
    }
  }
  return all;
}

Expr Cursor::output_is_valid() const {
  Expr all = all_valid([&](const Loop& loop) { return !is_reduced(*stage_, loop.dimension); });
  // A window of one position has no loop, and may still lie outside its axis.
  for (int axis = 0; stage_->placed && axis < stage_->output_rank; ++axis) {
    if (extent({axis, axis}) == 1) all = exprs().both(all, valid({axis, axis}));
  }
  return all;
}

Cursor::Slot Cursor::slot(int first, const Filter& chosen) const {
  Slot slot{exprs().integer(0)};
  for (size_t level = first; level < entered_.size(); ++level) {
    const auto& [loop, header, digit] = entered_[level];
    if (chosen(loop))
      slot = {exprs().add(digit, slot.index, loop.extent), slot.count * loop.extent};
  }
  return slot;
}

AxisValues Cursor::axis_values() const {
  AxisValues values = lowering_->outer_axes;
  const auto add = [&](Dimension dimension) {
    for (int axis = dimension.last; axis >= dimension.first; --axis) {
      values[stage_->axes[axis]] = {index(dimension, axis), valid(dimension)};
    }
  };
  for (int axis = 0; axis < stage_->rank(); ++axis) {
    if (!progress_.contains({axis, axis})) add({axis, axis});
  }
  for (const auto& [dimension, progress] : progress_) add(dimension);
  return values;
}

Block Cursor::wrap(int first, int end, Block body) const {
  for (int index = end - 1; index >= first; --index) {
    For loop = entered_[index].header;
    loop.body = std::move(body);
    body = make_loop(exprs(), std::move(loop));
  }
  return body;
}

Block Cursor::wrap_tile(const Filter& chosen, Block body) const {
  for (int index = static_cast<int>(entered_.size()) - 1; index >= 0; --index) {
    const Loop& loop = entered_[index].loop;
    if (in_tile(loop.role) && chosen(loop)) body = wrap(index, index + 1, std::move(body));
  }
  return body;
}

// Each grid variable drives a loop of one iteration, so that passes treat it like any other loop.
Launch Cursor::launch(int threads, Block body) const {
  ExprPool& e = exprs();
  Launch launch{.grid = std::vector<Expr>(threads),
                .body = std::move(body),
                .counts = std::vector<Expr>(threads)};
  for (int index = threads - 1; index >= 0; --index) {
    const Expr variable = entered_[index].header.variable;
    const Expr task = e.variable(name(entered_[index].loop.dimension), e[variable].range);
    launch.grid[index] = task;
    launch.counts[index] = entered_[index].header.end;
    launch.body = make_loop(e, {variable, task, e.offset(task, 1), false, std::move(launch.body)});
  }
  return launch;
}

}  // namespace kerntune
