#include "tuner/lower/cursor.h"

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

Expr Cursor::valid(Dimension dimension) const {
  return exprs().less(position(dimension), exprs().integer(extent(dimension)));
}

Expr Cursor::live(Dimension dimension) const {
  ExprPool::Replacements first_lane;
  for (const Entered& entered : entered_) {
    if (entered.loop.role == Role::vector) first_lane.emplace(entered.digit, exprs().integer(0));
  }
  return exprs().substitute(valid(dimension), first_lane);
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
  return all_valid([&](const Loop& loop) { return !is_reduced(*stage_, loop.dimension); });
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
  ExprPool& e = exprs();
  AxisValues values;
  for (AxisId axis : stage_->axes) values.emplace(axis, AxisValue{e.integer(0), e.boolean(true)});
  for (const auto& [dimension, progress] : progress_) {
    Expr rest = progress.position;
    for (int axis = dimension.last; axis > dimension.first; --axis) {
      const Expr size = e.integer(lowering_->pipeline.extent(*stage_, axis));
      values.at(stage_->axes[axis]) = {e.apply(Op::mod, {rest, size}), valid(dimension)};
      rest = e.apply(Op::floor_div, {rest, size});
    }
    values.at(stage_->axes[dimension.first]) = {rest, valid(dimension)};
  }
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
