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
    const Expr end = e.apply(Op::minimum, {e.offset(begin, loop.extent), e.integer(count)});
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

// Positions past the window have a test of their own, and must not keep this one from folding.
Expr Cursor::is_before_end(Dimension dimension, int axis) const {
  ExprPool& e = exprs();
  const Window& window = stage_->windows[axis];
  const int64_t length = lowering_->pipeline.length(*stage_, axis);
  if (e[lowering_->origin_of(window)].range.high + window.size <= length) return e.boolean(true);
  return e.less(index(dimension, axis), e.integer(length));
}

Expr Cursor::valid(Dimension dimension) const {
  ExprPool& e = exprs();
  Expr all = e.less(position(dimension), e.integer(extent(dimension)));
  for (int axis = dimension.first; stage_->placed && axis <= dimension.last; ++axis) {
    all = e.both(
        all, e.both(e.less(e.integer(-1), index(dimension, axis)), is_before_end(dimension, axis)));
  }
  return all;
}

Expr Cursor::live(Dimension dimension) const {
  ExprPool& e = exprs();
  const auto vector = std::ranges::find_if(entered_, [&](const Entered& entered) {
    return entered.loop.role == Role::vector && entered.loop.dimension == dimension;
  });
  if (vector == entered_.end()) return valid(dimension);
  // Only these tests fail in all lanes once they fail in the first.
  Expr any = e.less(position(dimension), e.integer(extent(dimension)));
  if (stage_->placed) any = e.both(any, is_before_end(dimension, dimension.first));
  ExprPool::Replacements first_lane{{vector->digit, e.integer(0)}};
  return e.substitute(any, first_lane);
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
  Launch launch{std::vector<Expr>(threads), std::move(body)};
  for (int index = threads - 1; index >= 0; --index) {
    const Expr variable = entered_[index].header.variable;
    const Expr task = e.variable(name(entered_[index].loop.dimension), e[variable].range);
    launch.grid[index] = task;
    launch.body = make_loop(e, {variable, task, e.offset(task, 1), false, std::move(launch.body)});
  }
  return launch;
}

}  // namespace kerntune
