// Where a tile ends is not known until run time, so split_edges cannot cut its loops there. This
// pass tests how much is left before each tile, and branches to code in which its masks are known.
#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "tuner/lower/masks.h"
#include "tuner/lower/passes.h"

namespace kerntune {
namespace {

// In unrolled operations, for one launch.
constexpr int64_t kAllowance = 20000;
// Beyond this many tiles, the last one's speed hardly counts.
constexpr int64_t kMostTilesForExactTails = 8;
// A loop this short, such as one over a filter's taps, counts as part of a tile.
constexpr int64_t kLongestLoopInTile = 7;

// Tests of the form `place < left`, where only `place` varies within the tile.
struct Edge {
  std::map<Expr, Expr> places;  // By test.
  Interval reach{INT64_MAX, INT64_MIN};
  int64_t step = 0;  // From one unrolled copy to the next, or 0.
  bool is_ready = true;
};

class TailSplitter {
 public:
  TailSplitter(LoopNest& nest, const Launch& launch)
      : nest_(nest), bound_(launch.grid.begin(), launch.grid.end()) {}

  Block split(Block block) {
    Block result;
    for (Stmt& stmt : block) append(result, split_statement(std::move(stmt)));
    return result;
  }

 private:
  // Those of loads and stores.
  std::set<Expr> tests_in(Block& block) const {
    Block masks;
    for (const Assign* store : statements_in<Assign>(block)) masks.emplace_back(If{store->mask});
    for_each_expr(exprs_, block, [&](Expr expr) {
      if (exprs_[expr].kind == ExprKind::load) masks.emplace_back(If{exprs_[expr].operands[1]});
    });
    std::set<Expr> tests;
    for_each_expr(exprs_, masks, [&](Expr expr) {
      if (exprs_.is_sign_test(expr) && nest_.reads_size(expr)) tests.insert(expr);
    });
    return tests;
  }

  // By how much is left.
  std::map<Expr, Edge> edges_in(Block& block) const {
    std::map<Expr, const For*> loops;
    std::set<Expr> inner;
    for (const For* loop : statements_in<For>(block)) {
      loops[loop->variable] = loop;
      inner.insert(loop->variable);
    }
    std::map<Expr, Edge> edges;
    for (const Expr test : tests_in(block)) {
      const LinearForm form = exprs_.form_of(exprs_[test].operands[0]);
      LinearForm place{.offset = form.offset};
      LinearForm left;
      int64_t unit = 0;
      bool is_ready = !exprs_[exprs_[test].operands[0]].range.is_whole();
      for (const auto& [term, coefficient] : form.terms) {
        if (varies_with(exprs_, term, inner)) {
          place.terms.emplace_back(term, coefficient);
          const auto loop = loops.find(term);
          is_ready &= exprs_[term].kind == ExprKind::lane ||
                      (loop != loops.end() && is_in_tile(*loop->second));
        } else {
          left.terms.emplace_back(term, coefficient);
          unit = std::gcd(unit, coefficient);
          is_ready &= is_known_before(term);
        }
      }
      if (unit == 0) continue;
      for (auto& [term, coefficient] : left.terms) coefficient /= -unit;
      Edge& edge = edges[exprs_.linear(std::move(left))];
      const Expr own = edge.places[test] = exprs_.quotient(exprs_.linear(std::move(place)), unit);
      edge.reach = hull(edge.reach, exprs_[own].range);
      edge.is_ready &= is_ready;
      for (const auto& [term, coefficient] : exprs_.form_of(own).terms) {
        if (loops.contains(term) && loops.at(term)->unrolled)
          edge.step = std::gcd(edge.step, coefficient);
      }
    }
    return edges;
  }

  bool is_in_tile(const For& loop) const {
    const bool is_fixed =
        exprs_[loop.end].kind == ExprKind::constant && exprs_.is_constant(loop.begin, 0);
    return loop.unrolled || (is_fixed && exprs_[loop.end].integer <= kLongestLoopInTile);
  }

  // A load may read what the tile writes, and a fold binds a variable of its own.
  bool is_known_before(Expr expr) const {
    const ExprNode& node = exprs_[expr];
    if (node.kind == ExprKind::variable) return bound_.contains(expr) || nest_.reads_size(expr);
    return node.kind != ExprKind::load &&
           std::ranges::all_of(node.operands, [&](Expr part) { return is_known_before(part); });
  }

  Block split_statement(Stmt stmt) {
    Block block;
    block.push_back(std::move(stmt));
    for (const auto& [left, edge] : edges_in(block)) {
      if (!edge.is_ready || !nest_.reads_size(left)) continue;
      const int64_t size = unrolled_size(exprs_, block);
      if (used_ + size > kAllowance) continue;
      used_ += size;
      return branch(block, left, edge, size);
    }
    auto* loop = std::get_if<For>(&block[0]);
    if (loop != nullptr && loop->unrolled) return block;
    if (loop != nullptr) bound_.insert(loop->variable);
    for (Block* inner : blocks_of(block[0])) *inner = split(std::move(*inner));
    return loop != nullptr ? peeled(std::move(*loop)) : block;
  }

  // A loop around nothing but a test for a whole tile becomes one over whole tiles, and the rest.
  Block peeled(For loop) {
    const Span all{loop.begin, loop.end};
    auto* test = loop.body.size() == 1 ? std::get_if<If>(&loop.body[0]) : nullptr;
    if (test == nullptr || loop.end == exprs_.offset(loop.begin, 1) ||
        !nest_.reads_size(test->condition) || !is_known_before(test->condition) ||
        !varies_with(exprs_, test->condition, {loop.variable}))
      return make_loop(exprs_, std::move(loop));
    const Span whole = span_where(exprs_, test->condition, true, loop.variable, all);
    if (!whole.is_exact || whole.begin != all.begin) return make_loop(exprs_, std::move(loop));
    const Expr end = exprs_.apply(Op::minimum, {whole.end, all.end});
    Block pieces = make_loop(exprs_, {loop.variable, all.begin, end, false, std::move(test->then)});
    append(pieces, make_loop(exprs_, {loop.variable, whole.end, all.end, false,
                                      std::move(test->otherwise)}));
    return pieces;
  }

  Block branch(Block& block, Expr left, const Edge& edge, int64_t size) {
    const Interval range = exprs_[left].range;
    // The least amounts at which each version runs, descending. The first is a whole tile.
    std::vector<int64_t> starts{edge.reach.high + 1};
    const int64_t tile = edge.reach.high - edge.reach.low + 1;
    if (edge.step > 0 && range.high <= kMostTilesForExactTails * tile &&
        used_ + size * (tile / edge.step) / 2 <= kAllowance) {
      used_ += size * (tile / edge.step) / 2;
      for (int64_t place = edge.reach.low + (tile - 1) / edge.step * edge.step;
           place >= edge.reach.low; place -= edge.step) {
        if (place < edge.reach.high) starts.push_back(place + 1);
      }
    }
    // The last has nothing left.
    starts.insert(starts.end(), {edge.reach.low + 1, range.low});

    std::vector<std::pair<int64_t, Block>> versions;
    int64_t most = range.high;
    for (const int64_t start : starts) {
      const Interval amounts{std::max(start, range.low), most};
      if (amounts.low <= amounts.high)
        versions.emplace_back(amounts.low, version(block, left, edge, amounts));
      most = std::min(most, start - 1);
    }
    Block chain;
    for (auto one = versions.rbegin(); one != versions.rend(); ++one) {
      chain = make_branch(exprs_, {exprs_.less(exprs_.integer(one->first - 1), left),
                                   std::move(one->second), std::move(chain)});
    }
    return chain;
  }

  // The block for those values of `left`.
  Block version(const Block& block, Expr left, const Edge& edge, Interval amounts) {
    const Expr amount = exprs_.variable("left", amounts);
    ExprPool::Replacements known;
    bool is_read = false;
    for (const auto& [test, place] : edge.places) {
      known[test] = exprs_.less(place, amount);
      is_read |= exprs_[known[test]].kind != ExprKind::constant;
    }
    bound_.insert(amount);
    Block body = split(substitute(exprs_, block, known));
    if (!is_read || amounts.is_point()) return body;
    const Expr value = exprs_.clamp(left, amounts);
    return make_loop(exprs_, {amount, value, exprs_.offset(value, 1), false, std::move(body)});
  }

  LoopNest& nest_;
  ExprPool& exprs_ = nest_.exprs;
  std::set<Expr> bound_;  // The variables of the loops that have been entered.
  int64_t used_ = 0;
};

}  // namespace

void split_tails(LoopNest& nest) {
  for (Launch& launch : nest.launches)
    launch.body = TailSplitter(nest, launch).split(std::move(launch.body));
}

}  // namespace kerntune
