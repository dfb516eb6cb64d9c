#include <algorithm>
#include <map>
#include <set>

#include "tuner/lower/passes.h"

namespace kerntune {
namespace {

// More of one buffer would crowd out a thread's sums.
constexpr size_t kMostRegisters = 128;

// The buffers outside registers that some statements read and write.
struct Effects {
  std::set<BufferId> reads;
  std::set<BufferId> writes;

  bool conflicts_with(const Effects& later) const {
    const auto meets = [](const std::set<BufferId>& a, const std::set<BufferId>& b) {
      return std::ranges::any_of(a, [&](BufferId id) { return b.contains(id); });
    };
    return meets(writes, later.reads) || meets(writes, later.writes) || meets(reads, later.writes);
  }
};

class Promoter {
 public:
  Promoter(LoopNest& nest, Launch& launch, Expr thread)
      : nest_(nest), launch_(launch), thread_(thread) {}

  void run() {
    std::map<BufferId, std::set<Expr>> indices;
    for (const Assign* store : statements_in<Assign>(launch_.body))
      indices[store->buffer].insert(store->index);
    for_each_expr(exprs_, launch_.body, [&](Expr expr) {
      const ExprNode& node = exprs_[expr];
      if (node.kind == ExprKind::load)
        indices[static_cast<BufferId>(node.integer)].insert(node.operands[0]);
    });
    for (const Instruction* instruction : statements_in<Instruction>(launch_.body)) {
      for (const Place& place : instruction->places) indices.erase(place.buffer);
    }
    for (const auto& [buffer, all] : indices) {
      if (nest_.buffers[buffer].is_region && nest_.buffers[buffer].memory == Memory::shared)
        promote(buffer, all);
    }
    drop_barriers(launch_.body);
  }

 private:
  // For each thread. Empty if it depends on more than that.
  const std::vector<int64_t>& values_of(Expr base) {
    const auto [entry, is_new] = values_.try_emplace(base);
    for (int64_t thread = 0; is_new && thread < exprs_.count_of(thread_); ++thread) {
      ExprPool::Replacements one{{thread_, exprs_.integer(thread)}};
      const ExprNode& value = exprs_[exprs_.substitute(base, one)];
      if (value.kind != ExprKind::constant) {
        entry->second.clear();
        break;
      }
      entry->second.push_back(value.integer);
    }
    return entry->second;
  }

  // Stages spell one index in different ways, so indices are compared by their values.
  void promote(BufferId buffer, const std::set<Expr>& indices) {
    std::map<std::vector<int64_t>, int64_t> registers;
    std::map<Expr, Expr> slots;
    std::set<int64_t> taken;
    for (const Expr index : indices) {
      const int64_t offset = exprs_.form_of(index).offset;
      std::vector<int64_t> elements = values_of(exprs_.offset(index, -offset));
      for (int64_t& element : elements) element += offset;
      const auto [entry, is_new] = registers.try_emplace(elements, registers.size());
      const auto is_free = [&](int64_t element) { return taken.insert(element).second; };
      if (elements.empty() || registers.size() > kMostRegisters ||
          (is_new && !std::ranges::all_of(elements, is_free)))
        return;
      slots[index] = exprs_.integer(entry->second);
    }
    ExprPool::Replacements loads;
    for_each_expr(exprs_, launch_.body, [&](Expr expr) {
      const ExprNode& node = exprs_[expr];
      if (node.kind != ExprKind::load || node.integer != buffer) return;
      loads[expr] = nest_.load(buffer, slots.at(node.operands[0]),
                               exprs_.substitute(node.operands[1], loads));
    });
    for (Assign* store : statements_in<Assign>(launch_.body)) {
      if (store->buffer == buffer) store->index = slots.at(store->index);
    }
    launch_.body = {Allocate{buffer, substitute(exprs_, launch_.body, loads)}};
    nest_.buffers[buffer].memory = Memory::registers;
    nest_.buffers[buffer].elements = std::ssize(registers);
  }

  Effects effects_of(Block block) const {
    Effects effects;
    for (const Assign* store : statements_in<Assign>(block)) effects.writes.insert(store->buffer);
    for (const Instruction* instruction : statements_in<Instruction>(block)) {
      for (size_t i = 0; i < instruction->places.size(); ++i) {
        (i == 0 ? effects.writes : effects.reads).insert(instruction->places[i].buffer);
      }
    }
    for_each_expr(exprs_, block, [&](Expr expr) {
      if (exprs_[expr].kind == ExprKind::load)
        effects.reads.insert(static_cast<BufferId>(exprs_[expr].integer));
    });
    std::erase_if(effects.writes,
                  [&](BufferId id) { return nest_.buffers[id].memory == Memory::registers; });
    return effects;
  }

  // A barrier between two others can go if what comes before it is independent of what follows.
  void drop_barriers(Block& block) const {
    for (Stmt& stmt : block) {
      for (Block* inner : blocks_of(stmt)) drop_barriers(*inner);
    }
    const auto is_barrier = [](const Stmt& stmt) {
      const auto* instruction = std::get_if<Instruction>(&stmt);
      return instruction != nullptr && instruction->opcode == Opcode::barrier;
    };
    const auto next = [&](Block::iterator from) {
      return from == block.end() ? from : std::find_if(from + 1, block.end(), is_barrier);
    };
    for (auto first = std::ranges::find_if(block, is_barrier); next(next(first)) != block.end();) {
      const auto middle = next(first);
      const auto last = next(middle);
      if (effects_of({first, middle}).conflicts_with(effects_of({middle, last}))) {
        first = middle;
      } else {
        std::get<Instruction>(*last).count |= std::get<Instruction>(*middle).count;
        block.erase(middle);
      }
    }
  }

  LoopNest& nest_;
  ExprPool& exprs_ = nest_.exprs;
  Launch& launch_;
  Expr thread_;
  std::map<Expr, std::vector<int64_t>> values_;
};

}  // namespace

void promote_to_registers(LoopNest& nest) {
  if (std::ranges::none_of(nest.buffers, &Buffer::is_region)) return;
  for (Launch& launch : nest.launches) {
    if (launch.thread) Promoter(nest, launch, *launch.thread).run();
  }
}

}  // namespace kerntune
