// KernelBuilder's sizes, and the dimensions and extents that are made of them.
#include <fmt/format.h>

#include <algorithm>

#include "tuner/base/lists.h"
#include "tuner/kernel/builder.h"
#include "tuner/kernel/prover.h"

namespace kerntune {

void KernelBuilder::add_size(std::string_view name, NodeId value) {
  check_new_declaration(name);
  if (sizes_.size() >= kMaxSizes)
    throw InputError(fmt::format("the kernel has more sizes than the limit of {}", kMaxSizes));
  value = cast(value, DType::i64);
  if (nodes_[value].op == Op::literal)
    draft_.sizes.push_back({std::string(name), nodes_[value].integer});
  sizes_.emplace(name, value);
}

void KernelBuilder::add_run_time_size(RunTimeSize size) {
  const auto [low, high] = size.range;
  if (low > high) throw InputError(fmt::format("the range from {} to {} is empty", low, high));
  if (!size.range.within({-kMaxRunTimeSize, kMaxRunTimeSize}))
    throw InputError(fmt::format("a run-time size has a limit of {}", kMaxRunTimeSize));
  if (draft_.run_time_sizes.size() >= kMaxRunTimeSizes) {
    throw InputError(
        fmt::format("the kernel has more run-time sizes than the limit of {}", kMaxRunTimeSizes));
  }
  std::ranges::sort(size.likely);
  size.likely.erase(std::unique(size.likely.begin(), size.likely.end()), size.likely.end());
  for (const int64_t value : size.likely) {
    if (value >= low && value <= high) continue;
    throw InputError(
        fmt::format("the likely size {} is outside the range from {} to {}", value, low, high));
  }
  const std::string name = size.name;
  const int number = add_numbered(draft_.run_time_sizes, std::move(size));
  add_size(name, add({.op = Op::size, .type = DType::i64, .integer = number}));
}

std::optional<NodeId> KernelBuilder::size_named(std::string_view name) const {
  const auto found = sizes_.find(name);
  return found == sizes_.end() ? std::nullopt : std::optional(found->second);
}

Length KernelBuilder::length_of(NodeId value) const {
  const Interval bounds = nodes_.facts(value).bounds;
  if (bounds.is_point()) return {bounds.low};
  if (bounds.is_whole()) throw InputError("this may overflow within the ranges of the sizes");
  if (!proves_at_most(nodes_, draft_, {.constant = 1}, {value})) {
    throw InputError(fmt::format(
        "this may be {}, but must be at least 1 for all values of the run-time sizes", bounds.low));
  }
  return {bounds.high, bounds.high > 1 ? value : -1};
}

}  // namespace kerntune
