#include "tuner/render/buffer_use.h"

namespace kerntune {
namespace {

constexpr int64_t kScratchAlignment = 64;

void find_named(Block& block, bool with_sources, std::set<BufferId>& buffers) {
  for (Stmt& stmt : block) {
    if (const auto* store = std::get_if<Assign>(&stmt)) buffers.insert(store->buffer);
    if (const auto* instruction = std::get_if<Instruction>(&stmt)) {
      for (const Place& place : instruction->places) {
        buffers.insert(place.buffer);
        if (!with_sources) break;
      }
    }
    for (Block* inner : blocks_of(stmt)) find_named(*inner, with_sources, buffers);
  }
}

}  // namespace

std::set<BufferId> buffers_written(Block& block) {
  std::set<BufferId> written;
  find_named(block, false, written);
  return written;
}

std::vector<BufferId> buffers_used(const LoopNest& nest, Launch& launch) {
  std::set<BufferId> used;
  find_named(launch.body, true, used);
  for_each_expr(nest.exprs, launch.body, [&](Expr expr) {
    const ExprNode& node = nest.exprs[expr];
    if (node.kind == ExprKind::load) used.insert(static_cast<BufferId>(node.integer));
  });
  std::erase_if(used, [&](BufferId id) { return nest.buffers[id].memory == Memory::registers; });
  return {used.begin(), used.end()};
}

ScratchLayout::ScratchLayout(const LoopNest& nest) {
  for (const Buffer& buffer : nest.buffers) {
    int64_t& used = buffer.memory == Memory::thread_scratch ? thread_bytes : common_bytes;
    offsets.push_back(used);
    if (buffer.memory == Memory::scratch || buffer.memory == Memory::thread_scratch) {
      used += round_up(buffer.elements * bytes_of(buffer.type), kScratchAlignment);
    }
  }
}

}  // namespace kerntune
