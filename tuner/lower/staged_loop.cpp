#include "tuner/lower/staged_loop.h"

#include <algorithm>

namespace kerntune {

Block after_copies(const std::vector<const SharedOperand*>& operands, bool repeats, Block body) {
  if (operands.empty()) return body;
  Block block;
  if (repeats) block.emplace_back(Instruction{Opcode::barrier});
  for (const SharedOperand* operand : operands) append(block, operand->copy());
  block.emplace_back(Instruction{Opcode::barrier});
  append(block, std::move(body));
  return block;
}

// An iteration fills the buffer that the one before it read. So its barrier says both that this
// iteration's copy is complete and that the other buffer is free.
Block pipelined(ExprPool& exprs, const std::vector<const SharedOperand*>& operands, bool repeats,
                For loop) {
  const int ahead = operands[0]->staging().buffers - 1;
  const bool is_async = std::ranges::any_of(operands, &SharedOperand::is_async);
  const auto at = [&](Expr iteration, const Block& work) {
    ExprPool::Replacements replacements{{loop.variable, iteration}};
    return make_branch(
        exprs, {exprs.less(iteration, loop.end), substitute(exprs, work, replacements), {}});
  };
  // Also where nothing was copied, so that the number of groups in flight stays the same.
  const auto commit = [&](Block& block) {
    if (is_async) block.emplace_back(Instruction{Opcode::commit_copies});
  };

  Block copies;
  Block starts;
  Block finishes;
  std::vector<BufferId> registers;
  for (const SharedOperand* operand : operands) {
    append(copies, operand->copy());
    SharedOperand::Prefetch prefetch = operand->prefetch();
    append(starts, std::move(prefetch.start));
    append(finishes, std::move(prefetch.finish));
    if (prefetch.registers) registers.push_back(*prefetch.registers);
  }

  Block block;
  if (repeats) block.emplace_back(Instruction{Opcode::barrier});
  for (int step = 0; step < ahead; ++step) {
    append(block, at(exprs.offset(loop.begin, step), copies));
    commit(block);
  }

  const Expr next = exprs.offset(loop.variable, ahead);
  Block body;
  if (is_async) body.emplace_back(Instruction{.opcode = Opcode::await_copies, .count = ahead - 1});
  body.emplace_back(Instruction{Opcode::barrier});
  // With a buffer to spare, copies can start after the work. With no branch around them, the
  // compiler then overlaps them with the work's last instructions, where at the start all warps
  // would stall.
  // In a loop too short to come back to a buffer, the address of one past its end would be wrong,
  // and a gather would read an index past its end.
  const bool starts_late = finishes.empty() && ahead > 1 &&
                           exprs.count_of(loop.variable) > ahead + 1 &&
                           std::ranges::none_of(operands, &SharedOperand::gathers);
  if (starts_late) {
    append(body, std::move(loop.body));
    ExprPool::Replacements replacements{{loop.variable, next}};
    starts = substitute(exprs, starts, replacements);
    // Copies past the loop's end write zeros.
    const Expr wanted = exprs.less(next, loop.end);
    for (Instruction* copy : statements_in<Instruction>(starts)) {
      copy->mask = exprs.both(copy->mask.value_or(wanted), wanted);
    }
    append(body, std::move(starts));
    commit(body);
  } else {
    append(body, at(next, starts));
    commit(body);
    append(body, std::move(loop.body));
    append(body, at(next, finishes));
    if (exprs.is_false(exprs.less(next, loop.end))) registers.clear();
  }
  for (BufferId buffer : registers) body = {Allocate{buffer, std::move(body)}};
  loop.body = std::move(body);
  append(block, make_loop(exprs, std::move(loop)));
  if (starts_late) block.emplace_back(Instruction{Opcode::await_copies});
  return block;
}

}  // namespace kerntune
