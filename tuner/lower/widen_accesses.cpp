#include <algorithm>
#include <map>
#include <utility>

#include "tuner/base/lists.h"
#include "tuner/lower/passes.h"
#include "tuner/schedule/shared_tile.h"

namespace kerntune {
namespace {

// Accesses under one mask that differ only by a constant offset.
struct AccessFamily {
  BufferId buffer;
  Expr base;
  Expr mask;
  auto operator<=>(const AccessFamily&) const = default;
};

template <typename Member>
using Families = std::map<AccessFamily, std::map<int64_t, Member>>;

template <typename Member>
struct Run {
  AccessFamily family;
  Expr index;  // With a lane for each member.
  std::vector<Member> members;
};

template <typename Member>
void add_access(LoopNest& nest, Families<Member>& families, BufferId buffer, Expr index, Expr mask,
                Member member) {
  if (nest.buffers[buffer].memory == Memory::registers) return;
  const int64_t offset = nest.exprs.form_of(index).offset;
  if (std::abs(offset / 2) > int64_t{1} << 60) return;
  families[{buffer, nest.exprs.offset(index, -offset), mask}].emplace(offset, member);
}

// The widest aligned runs of neighbours. Every buffer starts on a boundary of the widest access.
template <typename Member>
std::vector<Run<Member>> find_runs(LoopNest& nest, Families<Member> families) {
  std::vector<Run<Member>> runs;
  for (auto& [family, members] : families) {
    for (int width = kWidestAccessBytes / bytes_of(nest.buffers[family.buffer].type); width > 1;
         width /= 2) {
      if (!nest.exprs.is_multiple(family.base, width)) continue;
      for (auto first = members.begin(); first != members.end();) {
        const int64_t offset = first->first;
        const auto end = members.lower_bound(offset + width);
        if (offset % width != 0 || std::distance(first, end) < width) {
          ++first;
          continue;
        }
        runs.push_back(
            {family,
             nest.exprs.add(nest.exprs.offset(family.base, offset), nest.exprs.lane(width)),
             {}});
        for (; first != end; first = members.erase(first))
          runs.back().members.push_back(first->second);
      }
    }
  }
  return runs;
}

Block widen_loads(LoopNest& nest, const Block& stores) {
  Families<Expr> families;
  for_each_expr(nest.exprs, stores, [&](Expr expr) {
    const ExprNode& node = nest.exprs[expr];
    if (node.kind != ExprKind::load) return;
    add_access(nest, families, static_cast<BufferId>(node.integer), node.operands[0],
               node.operands[1], expr);
  });
  ExprPool::Replacements replacements;
  for (const auto& [family, index, members] : find_runs(nest, std::move(families))) {
    const Expr wide = nest.load(family.buffer, index, family.mask);
    for (int i = 0; i < std::ssize(members); ++i)
      replacements[members[i]] = nest.exprs.element(wide, i);
  }
  return substitute(nest.exprs, stores, replacements);
}

// Consecutive stores to one buffer never read each other's elements, so they may change places.
Block widen_stores(LoopNest& nest, Block stores) {
  const auto store_at = [&](size_t index) -> Assign& { return std::get<Assign>(stores[index]); };
  std::vector<bool> merged(stores.size());
  for (size_t first = 0, end = 0; first < stores.size(); first = end) {
    Families<size_t> families;
    for (; end < stores.size() && store_at(end).buffer == store_at(first).buffer; ++end) {
      add_access(nest, families, store_at(end).buffer, store_at(end).index, store_at(end).mask,
                 end);
    }
    for (const auto& [family, index, members] : find_runs(nest, std::move(families))) {
      std::vector<Expr> values = mapped(members, [&](size_t at) { return store_at(at).value; });
      for (size_t member : members) merged[member] = true;
      const size_t last = std::ranges::max(members);
      store_at(last) = {family.buffer, index, nest.exprs.join(std::move(values)), family.mask};
      merged[last] = false;
    }
  }
  Block result;
  for (size_t index = 0; index < stores.size(); ++index) {
    if (!merged[index]) result.push_back(std::move(stores[index]));
  }
  return result;
}

}  // namespace

void widen_accesses(LoopNest& nest) {
  // No barrier falls within a run, so nothing is read before another thread has written it.
  rewrite_store_runs(nest,
                     [&](const Block& run) { return widen_stores(nest, widen_loads(nest, run)); });
}

}  // namespace kerntune
