#include <algorithm>

#include "tuner/lower/masks.h"
#include "tuner/lower/passes.h"

namespace kerntune {
namespace {

// Finding the bounds of a shorter loop would cost what it saves.
constexpr int64_t kFewestIterations = 8;

// A term that is an identity where `idle` holds, and otherwise `rest`.
struct Masked {
  Expr idle;
  Expr term;
  Expr rest;
};

class MaskSkipper {
 public:
  MaskSkipper(LoopNest& nest, Launch& launch) : nest_(nest), launch_(launch) {}

  // Inner loops first, so that an outer one still sees the masks that they keep.
  Block rewrite(Block block) {
    Block result;
    for (Stmt& stmt : block) {
      for (Block* inner : blocks_of(stmt)) *inner = rewrite(std::move(*inner));
      if (auto* loop = std::get_if<For>(&stmt); loop != nullptr && is_candidate(*loop)) {
        append(result, narrowed(std::move(*loop)));
      } else {
        result.push_back(std::move(stmt));
      }
    }
    return result;
  }

 private:
  bool is_candidate(For& loop) const {
    return !loop.unrolled && exprs_.count_of(loop.variable) >= kFewestIterations &&
           loop.end != exprs_.offset(loop.begin, 1) &&
           statements_in<Instruction>(loop.body).empty() &&
           statements_in<Assign>(loop.body).size() == 1;
  }

  Masked masked(Expr term, Expr identity) {
    const ExprNode& node = exprs_[term];
    Masked found{exprs_.boolean(false), term, term};
    if (node.kind != ExprKind::apply || node.op != Op::where) return found;
    for (const int side : {1, 2}) {
      if (node.operands[side] != identity) continue;
      const Expr chosen =
          side == 1 ? node.operands[0] : exprs_.apply(Op::logical_not, {node.operands[0]});
      const Masked inner = masked(node.operands[3 - side], identity);
      found = {exprs_.apply(Op::logical_or, {chosen, inner.idle}), term, inner.rest};
    }
    return found;
  }

  // Empty unless the store is conditional, or adds a term to an accumulator.
  std::optional<Masked> term_of(const Assign& store) {
    if (nest_.buffers[store.buffer].is_patched)
      return Masked{exprs_.apply(Op::logical_not, {store.mask}), store.value, store.value};
    const ExprNode& sum = exprs_[store.value];
    if (nest_.buffers[store.buffer].memory != Memory::registers || sum.operands.size() != 2 ||
        (sum.kind != ExprKind::accumulate && sum.kind != ExprKind::apply) ||
        sum.operands[0] != nest_.load({store.buffer, store.index})) {
      return std::nullopt;
    }
    for (const Op reduction : {Op::sum, Op::prod, Op::max, Op::min}) {
      if (combiner_of(reduction) == sum.op)
        return masked(sum.operands[1], identity_of(exprs_, reduction, sum.type));
    }
    return std::nullopt;
  }

  Block narrowed(For loop) {
    const std::optional<Masked> term = term_of(*statements_in<Assign>(loop.body)[0]);
    if (!term) return {std::move(loop)};
    std::set<Expr> inner;
    if (launch_.thread) inner.insert(*launch_.thread);
    for (const For* nested : statements_in<For>(loop.body)) inner.insert(nested->variable);
    const Span all{loop.begin, loop.end};
    const Span live = span_where(exprs_, holds_throughout(exprs_, term->idle, true, inner), false,
                                 loop.variable, all);
    const auto is_fixed = [&](Expr expr, Expr original) {
      return expr == original || exprs_[expr].kind == ExprKind::constant;
    };
    if (live.begin == all.begin && live.end == all.end) return {std::move(loop)};
    launch_.uneven |= !is_fixed(live.begin, all.begin) || !is_fixed(live.end, all.end);

    const auto piece = [&](Expr begin, Expr end, Block body) {
      return make_loop(exprs_, {loop.variable, begin, end, false, std::move(body)});
    };
    const Span plain = span_where(exprs_, holds_throughout(exprs_, term->idle, false, inner), true,
                                  loop.variable, all);
    if (!plain.is_exact || term->term == term->rest)
      return piece(live.begin, live.end, std::move(loop.body));
    // Where no term is masked, the loop needs no test, and a product fuses with its addition.
    const auto from = [&](Expr value, Expr least) {
      return exprs_.apply(Op::maximum, {least, exprs_.apply(Op::minimum, {value, live.end})});
    };
    const Expr begin = plain.begin == all.begin ? live.begin : from(plain.begin, live.begin);
    const Expr end = plain.end == all.end ? from(live.end, begin) : from(plain.end, begin);
    ExprPool::Replacements unmasked{{term->term, term->rest}};
    Block pieces = piece(live.begin, exprs_.apply(Op::minimum, {begin, all.end}), loop.body);
    if (plain.begin == all.begin) pieces.clear();
    append(pieces, piece(begin, exprs_.apply(Op::minimum, {end, all.end}),
                         substitute(exprs_, loop.body, unmasked)));
    if (plain.end != all.end) append(pieces, piece(end, live.end, std::move(loop.body)));
    return pieces;
  }

  LoopNest& nest_;
  ExprPool& exprs_ = nest_.exprs;
  Launch& launch_;
};

}  // namespace

void skip_masked(LoopNest& nest) {
  for (Launch& launch : nest.launches)
    launch.body = MaskSkipper(nest, launch).rewrite(std::move(launch.body));
}

}  // namespace kerntune
