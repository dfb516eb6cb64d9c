#include <optional>

#include "tuner/lower/passes.h"
#include "tuner/pipeline/addressing.h"

namespace kerntune {
namespace {

// A vector that runs along fused axes: its lanes are at `position`, in rows of `width`.
struct Rows {
  Expr position;
  int64_t width;
};

std::optional<Rows> rows_of(ExprPool& exprs, Expr index) {
  const Expr lane = exprs.lane(exprs[index].lanes);
  for (const auto& term : exprs.form_of(index).terms) {
    const ExprNode& digit = exprs[term.first];
    if (digit.lanes == 1 || (digit.op != Op::floor_div && digit.op != Op::mod)) continue;
    const Expr position = digit.operands[0];
    const ExprNode& width = exprs[digit.operands[1]];
    if (width.kind == ExprKind::constant && width.integer > 0 &&
        !exprs[position].range.is_whole() && exprs[exprs.add(position, lane, -1)].lanes == 1) {
      return Rows{position, width.integer};
    }
  }
  return std::nullopt;
}

bool loads_vector(const ExprPool& exprs, Expr index) {
  bool found = false;
  for_each_expr(exprs, {If{index, {}, {}}}, [&](Expr expr) {
    found |= exprs[expr].kind == ExprKind::load && exprs[expr].lanes > 1;
  });
  return found;
}

std::optional<Expr> by_rows(LoopNest& nest, const ExprNode& load) {
  ExprPool& exprs = nest.exprs;
  const Expr index = load.operands[0];
  if (exprs[index].lanes == 1 || exprs[index].range.is_whole()) return std::nullopt;
  const std::optional<Rows> rows = rows_of(exprs, index);
  // A load within the index would be made for each row, also for one past the last.
  if (!rows || loads_vector(exprs, index)) return std::nullopt;
  const auto [position, width] = *rows;
  const Expr lane = exprs.lane(load.lanes);
  const Expr own_row = exprs.quotient(position, width);
  const Expr first_row = exprs.quotient(exprs.add(position, lane, -1), width);

  std::optional<Expr> blend;
  for (int64_t count = 0; count < rows_in_vector(load.lanes, width); ++count) {
    const Expr row = exprs.offset(first_row, count);
    ExprPool::Replacements in_row{
        {own_row, row}, {exprs.modulo(position, width), exprs.add(position, row, -width)}};
    const Expr address = exprs.substitute(index, in_row);
    const int64_t stride = exprs.form_of(address).coefficient(lane);
    if (exprs[exprs.add(address, lane, -stride)].lanes > 1 ||
        !loads_by_rows(load.lanes, width, stride)) {
      return std::nullopt;
    }
    const Expr chosen = exprs.apply(Op::eq, {own_row, row});
    const Expr part = nest.load(static_cast<BufferId>(load.integer), address,
                                exprs.both(load.operands[1], chosen));
    blend = blend ? exprs.apply(Op::where, {chosen, part, *blend}) : part;
  }
  return blend;
}

}  // namespace

void split_gathers(LoopNest& nest) {
  rewrite_store_runs(nest, [&](const Block& stores) {
    ExprPool::Replacements replacements;
    for_each_expr(nest.exprs, stores, [&](Expr expr) {
      const ExprNode& load = nest.exprs[expr];
      if (load.kind != ExprKind::load || load.lanes == 1) return;
      if (const std::optional<Expr> blend = by_rows(nest, load)) replacements.emplace(expr, *blend);
    });
    return replacements.empty() ? stores : substitute(nest.exprs, stores, replacements);
  });
}

}  // namespace kerntune
