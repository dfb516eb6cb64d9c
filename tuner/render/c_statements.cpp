// Loops, branches and registers.
#include <fmt/format.h>

#include "tuner/render/buffer_use.h"
#include "tuner/render/c_writer.h"

namespace kerntune {

void CWriter::write_scope(const std::string& heading, Block& block) {
  open(heading);
  write(block);
  close();
}

void CWriter::write_loop(For& loop) {
  const std::string begin = value(loop.begin);
  if (loop.end == exprs_.offset(loop.begin, 1)) {
    variables_[loop.variable] = begin;
    // A later loop may have the same variable, and must not find values that were named here.
    auto outside = scopes_.back();
    write(loop.body);
    scopes_.back() = std::move(outside);
    return;
  }
  const std::string end = value(loop.end);
  // From the second iteration on, the body has seen its own stores.
  for (BufferId id : buffers_written(loop.body)) forget_reads_of(id);
  // The counter must hold both bounds.
  const CType type = std::max(type_of(loop.begin), type_of(loop.end));
  write_scope(fmt::format("for ({0} {1} = {2}; {1} < {3}; ++{1})", prelude_.type(type),
                          declare_variable(loop.variable), begin, end),
              loop.body);
}

// Stores under one scalar mask share a branch, and so the values that they have in common.
size_t CWriter::write_masked_run(Block& block, size_t first) {
  const auto* store = std::get_if<Assign>(&block[first]);
  if (on_gpu() || store == nullptr) return 0;
  const Expr mask = store->mask;
  if (exprs_.is_true(mask) || exprs_[mask].lanes > 1 || buffers_read_by(mask) != 0) return 0;
  open(fmt::format("if ({})", value(mask)));
  ExprPool::Replacements known{{mask, exprs_.boolean(true)}};
  size_t end = first;
  for (; end < block.size(); ++end) {
    store = std::get_if<Assign>(&block[end]);
    if (store == nullptr || store->mask != mask) break;
    this->store({store->buffer, store->index, exprs_.substitute(store->value, known),
                 exprs_.boolean(true)});
  }
  close();
  return end - first;
}

void CWriter::write(Block& block) {
  for (size_t next = 0; next < block.size();) {
    if (const size_t written = write_masked_run(block, next); written > 0) {
      next += written;
      continue;
    }
    Stmt& stmt = block[next++];
    if (auto* loop = std::get_if<For>(&stmt)) {
      write_loop(*loop);
    } else if (auto* branch = std::get_if<If>(&stmt)) {
      write_scope(fmt::format("if ({})", value(branch->condition)), branch->then);
      if (!branch->otherwise.empty()) write_scope("else", branch->otherwise);
    } else if (auto* allocate = std::get_if<Allocate>(&stmt)) {
      const Buffer& buffer = nest_.buffers[allocate->buffer];
      open("");
      line(fmt::format("{}{} {}[{}];", buffer.spilled ? "volatile " : "",
                       prelude_.type(stored_as(buffer.type, buffer.lanes)),
                       c_buffer_name(nest_, allocate->buffer), buffer.elements / buffer.lanes));
      write(allocate->body);
      close();
    } else if (const auto* instruction = std::get_if<Instruction>(&stmt)) {
      write_instruction(*instruction);
    } else if (on_gpu()) {
      store_on_gpu(std::get<Assign>(stmt));
    } else {
      store(std::get<Assign>(stmt));
    }
  }
}

}  // namespace kerntune
