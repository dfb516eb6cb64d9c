#include <algorithm>
#include <set>

#include "tuner/lower/passes.h"

namespace kerntune {
namespace {

// Every cut copies the loop's body, which costs compile time. Sizes are in unrolled operations.
constexpr int64_t kLaunchSizeLimit = 1200;
constexpr size_t kMostCuts = 3;

// Which tests a round of cutting looks at. A store's mask marks a tail, and those matter most: a
// tail that is not cut off puts a test on every statement of the tile.
enum class Tests : uint8_t { tails, all };

class EdgeSplitter {
 public:
  EdgeSplitter(LoopNest& nest, Tests tests, int64_t allowance, bool on_gpu)
      : nest_(nest), tests_(tests), allowance_(allowance), on_gpu_(on_gpu) {}

  // Inner loops first: they run most often, and their bodies are the cheapest to copy.
  Block split(Block block) {
    Block result;
    for (Stmt& stmt : block) {
      auto* loop = std::get_if<For>(&stmt);
      const bool is_rolled = loop != nullptr && !loop->unrolled;
      if (is_rolled && holds_stages(*loop)) {
        // The loops around a GPU's barriers are its largest, and their masks are only in the
        // copies. A CPU's group loses its tail first, since its stages' tests depend on that.
        if (on_gpu_ || tests_ == Tests::all) {
          loop->body = split(std::move(loop->body));
          result.push_back(std::move(stmt));
        } else {
          append(result, split_loop(std::move(*loop), true));
        }
        continue;
      }
      for (Block* inner : blocks_of(stmt)) *inner = split(std::move(*inner));
      append(result, is_rolled ? split_loop(std::move(*loop), false) : Block{std::move(stmt)});
    }
    return result;
  }

 private:
  static bool holds_stages(For& loop) {
    return std::ranges::any_of(statements_in<Instruction>(loop.body), [](const Instruction* one) {
      return one->opcode != Opcode::prefetch;
    });
  }

  // The values of the loop's variable at which some test turns between false, mixed and true.
  std::set<int64_t> find_cuts(const For& loop, bool is_group) {
    const Interval range = exprs_[loop.variable].range;
    Block masks = tests_ == Tests::tails ? loop.body : Block{};
    for (Assign* store : statements_in<Assign>(masks)) store->index = store->value = store->mask;
    // A group is too large to copy for the sake of a branch.
    for (If* branch : is_group ? statements_in<If>(masks) : std::vector<If*>{})
      branch->condition = exprs_.boolean(true);
    for (For* inner : is_group ? statements_in<For>(masks) : std::vector<For*>{})
      inner->begin = inner->end = inner->variable;
    std::set<int64_t> cuts;
    for_each_expr(exprs_, tests_ == Tests::tails ? masks : loop.body, [&](Expr expr) {
      const ExprNode& test = exprs_[expr];
      if (!exprs_.is_sign_test(expr) || nest_.reads_size(expr)) return;
      // The test is slope * variable + rest < 0.
      const int64_t slope = exprs_.form_of(test.operands[0]).coefficient(loop.variable);
      const Interval rest = exprs_[exprs_.add(test.operands[0], loop.variable, -slope)].range;
      if (slope == 0 || !rest.within({-(int64_t{1} << 62), int64_t{1} << 62})) return;
      for (int64_t extreme : {rest.low, rest.high}) {
        const int64_t cut = slope > 0 ? ceil_div(-extreme, slope) : floor_div(extreme, -slope) + 1;
        if (cut > range.low && cut <= range.high) cuts.insert(cut);
      }
    });
    return cuts;
  }

  // The iterations of `loop` that lie in the range of `narrowed`.
  Block piece_of(const For& loop, Expr narrowed, Block body) {
    const Expr from = exprs_.integer(exprs_[narrowed].range.low);
    const Expr to = exprs_.integer(exprs_[narrowed].range.high + 1);
    if (loop.end == exprs_.offset(loop.begin, 1)) {
      const Expr inside = exprs_.both(exprs_.less(from, loop.end), exprs_.less(loop.begin, to));
      return make_branch(
          exprs_, {inside,
                   make_loop(exprs_, {narrowed, loop.begin, loop.end, false, std::move(body)}),
                   {}});
    }
    return make_loop(exprs_, {narrowed, exprs_.apply(Op::maximum, {loop.begin, from}),
                              exprs_.apply(Op::minimum, {loop.end, to}), false, std::move(body)});
  }

  Block split_loop(For loop, bool is_group) {
    std::set<int64_t> cuts = find_cuts(loop, is_group);
    if (is_group && !cuts.empty()) cuts = {exprs_[loop.variable].range.high};
    const auto finished = [&](Block body) { return is_group ? split(std::move(body)) : body; };
    const int64_t growth = std::ssize(cuts) * unrolled_size(exprs_, loop.body);
    if (cuts.empty() || cuts.size() > kMostCuts || growth > allowance_) {
      loop.body = finished(std::move(loop.body));
      return make_loop(exprs_, std::move(loop));
    }
    allowance_ -= growth;
    const ExprNode& variable = exprs_[loop.variable];
    const std::string name = exprs_.name_of_variable(variable);
    cuts.insert(variable.range.high + 1);
    Block pieces;
    int64_t from = variable.range.low;
    for (int64_t to : cuts) {
      const Expr narrowed = exprs_.variable(name, {from, to - 1});
      ExprPool::Replacements replacements{{loop.variable, narrowed}};
      append(pieces,
             piece_of(loop, narrowed, finished(substitute(exprs_, loop.body, replacements))));
      from = to;
    }
    return pieces;
  }

  LoopNest& nest_;
  ExprPool& exprs_ = nest_.exprs;
  Tests tests_;
  int64_t allowance_;
  bool on_gpu_;
};

}  // namespace

void split_edges(LoopNest& nest) {
  for (Launch& launch : nest.launches) {
    for (Tests tests : {Tests::tails, Tests::all}) {
      // A GPU predicates a test cheaply. It cuts tails only so that the interior has wide accesses.
      if (launch.thread && tests == Tests::all) continue;
      const int64_t limit =
          tests == Tests::tails && !launch.thread ? 16 * kLaunchSizeLimit : kLaunchSizeLimit;
      const int64_t allowance = limit - unrolled_size(nest.exprs, launch.body);
      launch.body = EdgeSplitter(nest, tests, allowance, launch.thread.has_value())
                        .split(std::move(launch.body));
    }
  }
}

}  // namespace kerntune
