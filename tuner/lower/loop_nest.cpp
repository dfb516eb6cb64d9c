#include "tuner/lower/loop_nest.h"

#include <algorithm>
#include <array>
#include <utility>

namespace kerntune {
namespace {

// Calls `visit` with the expressions that the statements hold, in order, but not their operands.
void for_each_root(const Block& block, const std::function<void(Expr)>& visit) {
  for (const Stmt& stmt : block) {
    if (const auto* loop = std::get_if<For>(&stmt)) {
      for (Expr expr : {loop->begin, loop->end}) visit(expr);
      for_each_root(loop->body, visit);
    } else if (const auto* branch = std::get_if<If>(&stmt)) {
      visit(branch->condition);
      for_each_root(branch->then, visit);
      for_each_root(branch->otherwise, visit);
    } else if (const auto* store = std::get_if<Assign>(&stmt)) {
      for (Expr expr : {store->index, store->value, store->mask}) visit(expr);
    } else if (const auto* instruction = std::get_if<Instruction>(&stmt)) {
      for (const Place& place : instruction->places) visit(place.index);
      if (instruction->mask) visit(*instruction->mask);
    } else {
      for_each_root(std::get<Allocate>(stmt).body, visit);
    }
  }
}

void visit_unseen(const ExprPool& exprs, Expr expr, std::vector<bool>& seen,
                  const std::function<void(Expr)>& visit) {
  if (seen[static_cast<size_t>(expr)]) return;
  seen[static_cast<size_t>(expr)] = true;
  for (Expr operand : exprs[expr].operands) visit_unseen(exprs, operand, seen, visit);
  visit(expr);
}

Block only(Stmt stmt) {
  Block block;
  block.push_back(std::move(stmt));
  return block;
}

Block with_runs(Block block, const std::function<Block(Block)>& rewrite) {
  Block result;
  Block run;
  for (Stmt& stmt : block) {
    if (std::holds_alternative<Assign>(stmt)) {
      run.push_back(std::move(stmt));
      continue;
    }
    append(result, rewrite(std::exchange(run, {})));
    for (Block* inner : blocks_of(stmt)) *inner = with_runs(std::move(*inner), rewrite);
    result.push_back(std::move(stmt));
  }
  append(result, rewrite(std::move(run)));
  return result;
}

}  // namespace

std::string_view name_of(Opcode opcode) {
  constexpr std::array<std::string_view, 10> kNames{
      "barrier",      "prefetch",      "leave",           "copy_async",  "commit_copies",
      "await_copies", "load_matrices", "load_transposed", "pack_halves", "multiply_matrices"};
  return kNames[static_cast<size_t>(opcode)];
}

Expr LoopNest::load(BufferId buffer, Expr index, Expr mask) {
  return exprs.load(buffer, buffers[buffer].type, index, mask);
}

bool LoopNest::reads_size(Expr expr) const {
  if (sizes.empty()) return false;
  bool found = false;
  for_each_expr(exprs, {If{expr}}, [&](Expr part) {
    found |= exprs[part].kind == ExprKind::variable && std::ranges::count(sizes, part) > 0;
  });
  return found;
}

void append(Block& block, Block more) {
  block.insert(block.end(), std::make_move_iterator(more.begin()),
               std::make_move_iterator(more.end()));
}

std::vector<Block*> blocks_of(Stmt& stmt) {
  if (auto* loop = std::get_if<For>(&stmt)) return {&loop->body};
  if (auto* branch = std::get_if<If>(&stmt)) return {&branch->then, &branch->otherwise};
  if (auto* allocate = std::get_if<Allocate>(&stmt)) return {&allocate->body};
  return {};
}

void rewrite_store_runs(LoopNest& nest, const std::function<Block(Block)>& rewrite) {
  for (Launch& launch : nest.launches) launch.body = with_runs(std::move(launch.body), rewrite);
}

void for_each_expr(const ExprPool& exprs, const Block& block,
                   const std::function<void(Expr)>& visit) {
  std::vector<bool> seen(exprs.size());
  for_each_root(block, [&](Expr root) { visit_unseen(exprs, root, seen, visit); });
}

int64_t unrolled_size(const ExprPool& exprs, Block& block) {
  int64_t size = 0;
  for (Stmt& stmt : block) {
    const auto* loop = std::get_if<For>(&stmt);
    const int64_t copies = loop != nullptr && loop->unrolled ? exprs[loop->end].range.high : 1;
    if (std::holds_alternative<Assign>(stmt)) {
      for_each_expr(exprs, {stmt}, [&](Expr expr) {
        const ExprKind kind = exprs[expr].kind;
        size += kind == ExprKind::apply || kind == ExprKind::accumulate || kind == ExprKind::load;
      });
    }
    for (Block* inner : blocks_of(stmt)) size += copies * unrolled_size(exprs, *inner);
  }
  return size;
}

Block substitute(ExprPool& exprs, const Block& block, ExprPool::Replacements& replacements) {
  const auto expr = [&](Expr old) { return exprs.substitute(old, replacements); };
  const auto inner = [&](const Block& old) { return substitute(exprs, old, replacements); };
  Block result;
  for (const Stmt& stmt : block) {
    if (const auto* loop = std::get_if<For>(&stmt)) {
      append(result, make_loop(exprs, {loop->variable, expr(loop->begin), expr(loop->end),
                                       loop->unrolled, inner(loop->body)}));
    } else if (const auto* branch = std::get_if<If>(&stmt)) {
      append(result, make_branch(exprs, {expr(branch->condition), inner(branch->then),
                                         inner(branch->otherwise)}));
    } else if (const auto* store = std::get_if<Assign>(&stmt)) {
      const Expr mask = expr(store->mask);
      if (exprs.is_false(mask)) continue;
      result.emplace_back(Assign{store->buffer, expr(store->index), expr(store->value), mask});
    } else if (const auto* instruction = std::get_if<Instruction>(&stmt)) {
      Instruction changed = *instruction;
      for (Place& place : changed.places) place.index = expr(place.index);
      if (changed.mask) changed.mask = expr(*changed.mask);
      result.emplace_back(std::move(changed));
    } else {
      const auto& allocate = std::get<Allocate>(stmt);
      result.emplace_back(Allocate{allocate.buffer, inner(allocate.body)});
    }
  }
  return result;
}

Block make_loop(ExprPool& exprs, For loop) {
  const Expr runs = exprs.less(loop.begin, loop.end);
  if (loop.body.empty() || exprs.is_false(runs)) return {};
  if (exprs[loop.variable].kind == ExprKind::constant) {
    return make_branch(exprs, {runs, std::move(loop.body), {}});
  }
  if (exprs[loop.begin].kind == ExprKind::constant && loop.end == exprs.offset(loop.begin, 1)) {
    ExprPool::Replacements once{{loop.variable, loop.begin}};
    return substitute(exprs, loop.body, once);
  }
  return only(std::move(loop));
}

Block make_unrolled(ExprPool& exprs, Expr variable, Block body) {
  return make_loop(exprs, {variable, exprs.integer(0), exprs.integer(exprs.count_of(variable)),
                           true, std::move(body)});
}

Block make_branch(const ExprPool& exprs, If branch) {
  if (exprs.is_true(branch.condition)) return std::move(branch.then);
  if (exprs.is_false(branch.condition)) return std::move(branch.otherwise);
  if (branch.then.empty() && branch.otherwise.empty()) return {};
  return only(std::move(branch));
}

}  // namespace kerntune
