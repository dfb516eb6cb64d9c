#include "tuner/lower/staged_loop.h"

#include <algorithm>

namespace kerntune {
namespace {

// An iteration fills the buffer that the one before it read. So its barrier says both that the
// copy to be read next is complete, and that the other buffer is free.
class Pipeliner {
 public:
  Pipeliner(LoopNest& nest, const std::vector<const SharedOperand*>& operands, For loop)
      : nest_(nest), operands_(operands), loop_(std::move(loop)) {
    for (const SharedOperand* operand : operands) {
      append(copies_, operand->copy());
      SharedOperand::Prefetch prefetch = operand->prefetch();
      append(prefetch.masks ? tabulated_starts_ : starts_, std::move(prefetch.start));
      append(finishes_, std::move(prefetch.finish));
      if (prefetch.registers) registers_.push_back(*prefetch.registers);
      if (prefetch.masks) masks_.push_back(std::move(*prefetch.masks));
    }
  }

  Block run(const std::optional<Overlap>& overlap) && {
    Block block;
    for (int step = 0; step < ahead_; ++step) {
      append(block, if_within(exprs_.offset(loop_.begin, step), copies_));
      commit(block);
    }
    // With a buffer to spare, copies can start after the work. With no branch around them, the
    // compiler then overlaps them with the work's last instructions, where at the start all warps
    // would stall.
    const bool starts_late =
        finishes_.empty() && ahead_ > 1 && comes_round(exprs_, loop_, ahead_ + 1);
    if (overlap) {
      wait(block);
      append(block, at(loop_.begin, overlap->first_reads));
    }
    loop_.body = overlap ? overlapped(*overlap) : starts_late ? with_late_copies() : plain();
    for (const BufferId buffer : registers_) loop_.body = {Allocate{buffer, std::move(loop_.body)}};
    append(block, make_loop(exprs_, std::move(loop_)));
    if (is_async_ && (overlap || starts_late))
      block.emplace_back(Instruction{Opcode::await_copies});
    for (Allocate& masks : masks_) {
      append(masks.body, std::move(block));
      block = {std::move(masks)};
    }
    return block;
  }

 private:
  Block at(Expr iteration, const Block& work) const {
    ExprPool::Replacements replacements{{loop_.variable, iteration}};
    return substitute(exprs_, work, replacements);
  }

  Block if_within(Expr iteration, const Block& work) const {
    return make_branch(exprs_, {exprs_.less(iteration, loop_.end), at(iteration, work), {}});
  }

  // Also where nothing was copied, so that the number of groups in flight stays the same.
  void commit(Block& block) const {
    if (is_async_) block.emplace_back(Instruction{Opcode::commit_copies});
  }

  void wait(Block& block) const {
    if (is_async_)
      block.emplace_back(Instruction{.opcode = Opcode::await_copies, .count = ahead_ - 1});
    block.emplace_back(Instruction{Opcode::barrier});
  }

  // Past the loop's end they read nothing, and fill a buffer that no one uses.
  void start_with_no_branch(Block& block) const {
    const Expr wanted = exprs_.less(next_, loop_.end);
    Block starts = at(next_, starts_);
    ExprPool::Replacements masked;
    for_each_expr(exprs_, starts, [&](Expr expr) {
      const ExprNode& load = exprs_[expr];
      if (load.kind != ExprKind::load || nest_.buffers[load.integer].memory == Memory::registers)
        return;
      masked[expr] = nest_.load(static_cast<BufferId>(load.integer),
                                exprs_.substitute(load.operands[0], masked),
                                exprs_.both(wanted, exprs_.substitute(load.operands[1], masked)));
    });
    starts = substitute(exprs_, starts, masked);
    for (Instruction* copy : statements_in<Instruction>(starts))
      copy->mask = exprs_.both(copy->mask.value_or(wanted), wanted);
    append(block, at(next_, tabulated_starts_));
    append(block, std::move(starts));
    commit(block);
  }

  Block plain() {
    Block body;
    wait(body);
    append(body, if_within(next_, tabulated_starts_));
    append(body, if_within(next_, starts_));
    commit(body);
    append(body, std::move(loop_.body));
    append(body, if_within(next_, finishes_));
    if (exprs_.is_false(exprs_.less(next_, loop_.end))) registers_.clear();
    return body;
  }

  Block with_late_copies() {
    Block body;
    wait(body);
    append(body, std::move(loop_.body));
    start_with_no_branch(body);
    return body;
  }

  // The last work hides the barrier, and the latency of the next iteration's first reads.
  Block overlapped(const Overlap& overlap) {
    Block body;
    start_with_no_branch(body);
    append(body, std::move(loop_.body));
    append(body, at(next_, finishes_));
    wait(body);
    append(body, at(exprs_.offset(loop_.variable, 1), overlap.first_reads));
    append(body, overlap.last_work);
    return body;
  }

  LoopNest& nest_;
  ExprPool& exprs_ = nest_.exprs;
  const std::vector<const SharedOperand*>& operands_;
  For loop_;
  int ahead_ = operands_[0]->staging().buffers - 1;
  bool is_async_ = std::ranges::any_of(operands_, &SharedOperand::is_async);
  Expr next_ = exprs_.offset(loop_.variable, ahead_);
  Block copies_;
  Block starts_;
  Block tabulated_starts_;
  Block finishes_;
  std::vector<BufferId> registers_;
  std::vector<Allocate> masks_;
};

}  // namespace

Block after_copies(const std::vector<const SharedOperand*>& operands, bool repeats, Block body) {
  if (operands.empty()) return body;
  Block block;
  if (repeats) block.emplace_back(Instruction{Opcode::barrier});
  for (const SharedOperand* operand : operands) append(block, operand->copy());
  block.emplace_back(Instruction{Opcode::barrier});
  append(block, std::move(body));
  return block;
}

bool comes_round(const ExprPool& exprs, const For& loop, int buffers) {
  return exprs[loop.variable].kind == ExprKind::variable && exprs.count_of(loop.variable) > buffers;
}

Block pipelined(LoopNest& nest, const std::vector<const SharedOperand*>& operands, bool repeats,
                For loop, const std::optional<Overlap>& overlap) {
  Block block;
  if (repeats) block.emplace_back(Instruction{Opcode::barrier});
  append(block, Pipeliner(nest, operands, std::move(loop)).run(overlap));
  return block;
}

}  // namespace kerntune
