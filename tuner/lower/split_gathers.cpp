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

class GatherSplitter {
 public:
  explicit GatherSplitter(LoopNest& nest) : nest_(nest), exprs_(nest.exprs) {}

  Block rewrite(const Block& stores) {
    ExprPool::Replacements replacements;
    for_each_expr(exprs_, stores, [&](Expr expr) {
      const ExprNode& load = exprs_[expr];
      if (load.kind != ExprKind::load || load.lanes == 1) return;
      if (const std::optional<Expr> blend = by_rows(load)) replacements.emplace(expr, *blend);
    });
    return replacements.empty() ? stores : substitute(exprs_, stores, replacements);
  }

 private:
  std::optional<Rows> rows_of(Expr index) {
    const Expr lane = exprs_.lane(exprs_[index].lanes);
    for (const auto& term : exprs_.form_of(index).terms) {
      const ExprNode& digit = exprs_[term.first];
      if (digit.lanes == 1 || (digit.op != Op::floor_div && digit.op != Op::mod)) continue;
      const Expr position = digit.operands[0];
      const ExprNode& width = exprs_[digit.operands[1]];
      if (width.kind == ExprKind::constant && width.integer > 0 &&
          !exprs_[position].range.is_whole() && exprs_[exprs_.add(position, lane, -1)].lanes == 1) {
        return Rows{position, width.integer};
      }
    }
    return std::nullopt;
  }

  bool loads_vector(Expr index) const {
    bool found = false;
    for_each_expr(exprs_, {If{index, {}, {}}}, [&](Expr expr) {
      found |= exprs_[expr].kind == ExprKind::load && exprs_[expr].lanes > 1;
    });
    return found;
  }

  std::optional<Expr> by_rows(const ExprNode& load) {
    const Expr index = load.operands[0];
    if (exprs_[index].lanes == 1 || exprs_[index].range.is_whole()) return std::nullopt;
    const std::optional<Rows> rows = rows_of(index);
    // A load within the index would be made for each row, also for one past the last.
    if (!rows || loads_vector(index)) return std::nullopt;
    const auto [position, width] = *rows;
    const Expr lane = exprs_.lane(load.lanes);
    const Expr own_row = exprs_.quotient(position, width);
    const Expr first_row = exprs_.quotient(exprs_.add(position, lane, -1), width);

    std::optional<Expr> blend;
    for (int64_t count = 0; count < rows_in_vector(load.lanes, width); ++count) {
      const Expr row = exprs_.offset(first_row, count);
      ExprPool::Replacements in_row{
          {own_row, row}, {exprs_.modulo(position, width), exprs_.add(position, row, -width)}};
      const Expr address = exprs_.substitute(index, in_row);
      const int64_t stride = exprs_.form_of(address).coefficient(lane);
      if (exprs_[exprs_.add(address, lane, -stride)].lanes > 1 ||
          !loads_by_rows(load.lanes, width, stride)) {
        return std::nullopt;
      }
      const Expr chosen = exprs_.apply(Op::eq, {own_row, row});
      const Expr part = nest_.load(static_cast<BufferId>(load.integer), address,
                                   exprs_.both(load.operands[1], chosen));
      blend = blend ? exprs_.apply(Op::where, {chosen, part, *blend}) : part;
    }
    return blend;
  }

  LoopNest& nest_;
  ExprPool& exprs_;
};

}  // namespace

void split_gathers(LoopNest& nest) {
  rewrite_store_runs(nest, [&](const Block& run) { return GatherSplitter(nest).rewrite(run); });
}

}  // namespace kerntune
