#include "tuner/lower/passes.h"

namespace kerntune {
namespace {

Block unroll(ExprPool& exprs, Block block) {
  Block result;
  for (Stmt& stmt : block) {
    for (Block* inner : blocks_of(stmt)) *inner = unroll(exprs, std::move(*inner));
    const auto* loop = std::get_if<For>(&stmt);
    if (loop == nullptr || !loop->unrolled) {
      result.push_back(std::move(stmt));
      continue;
    }
    for (int64_t copy = 0; copy < exprs[loop->end].integer; ++copy) {
      ExprPool::Replacements replacements{{loop->variable, exprs.integer(copy)}};
      append(result, substitute(exprs, loop->body, replacements));
    }
  }
  return result;
}

}  // namespace

void unroll_tiles(LoopNest& nest) {
  for (Launch& launch : nest.launches) launch.body = unroll(nest.exprs, std::move(launch.body));
}

}  // namespace kerntune
