#include "tuner/render/buffer_use.h"

#include <algorithm>

namespace kerntune {
namespace {

constexpr int64_t kScratchAlignment = 64;

}  // namespace

std::set<BufferId> buffers_written(Block& block) {
  std::set<BufferId> written;
  for (const Assign* store : statements_in<Assign>(block)) written.insert(store->buffer);
  for (const Instruction* instruction : statements_in<Instruction>(block)) {
    if (!instruction->places.empty() && instruction->opcode != Opcode::prefetch)
      written.insert(instruction->places[0].buffer);
  }
  return written;
}

std::vector<BufferId> buffers_used(const LoopNest& nest, Launch& launch) {
  std::set<BufferId> used = buffers_written(launch.body);
  for (const Instruction* instruction : statements_in<Instruction>(launch.body)) {
    for (const Place& place : instruction->places) used.insert(place.buffer);
  }
  for_each_expr(nest.exprs, launch.body, [&](Expr expr) {
    const ExprNode& node = nest.exprs[expr];
    if (node.kind == ExprKind::load) used.insert(static_cast<BufferId>(node.integer));
  });
  std::erase_if(used, [&](BufferId id) { return nest.buffers[id].memory == Memory::registers; });
  return {used.begin(), used.end()};
}

ScratchLayout::ScratchLayout(const LoopNest& nest) {
  for (const Buffer& buffer : nest.buffers) {
    int64_t& used = buffer.memory == Memory::thread_scratch ? thread_bytes
                    : buffer.memory == Memory::prepared     ? prepared_bytes
                                                            : common_bytes;
    offsets.push_back(used);
    if (buffer.memory == Memory::scratch || &used != &common_bytes)
      used += round_up(buffer.elements * bytes_of(buffer.type), kScratchAlignment);
  }
  if (nest.has_prepare_step) prepared_bytes = std::max(prepared_bytes, kScratchAlignment);
}

}  // namespace kerntune
