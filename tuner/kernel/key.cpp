#include "tuner/kernel/key.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <iterator>

#include "tuner/base/hash.h"
#include "tuner/kernel/vocabulary.h"

namespace kerntune {
namespace {

// What sets a node apart from others of the same operation, type and operands.
std::string detail_of(const Node& node) {
  if (node.op == Op::load) return std::to_string(node.tensor);
  if (node.op == Op::size) return std::to_string(node.integer);
  if (names_a_type(node.op)) return std::string(name_of(node.cast_to));
  if (node.op != Op::literal) return fmt::format("{}", fmt::join(node.axes, ","));
  if (!is_float(node.type)) return std::to_string(node.integer);
  return fmt::format("{:016x}", std::bit_cast<uint64_t>(node.real));
}

// Frozen: any change to this text orphans every stored result. It spells things as a kernel file
// does, and refers to them by their positions, which are canonical.
std::string canonical_text(const Kernel& kernel) {
  std::string text = "kerntune kernel 1\n";
  const auto out = std::back_inserter(text);
  for (const Tensor& tensor : kernel.tensors) {
    fmt::format_to(out, "tensor {} {} [{}]{}\n", name_of(tensor.role), name_of(tensor.type),
                   fmt::join(tensor.shape, ","), tensor.is_constant ? " constant" : "");
  }
  for (const Axis& axis : kernel.axes) fmt::format_to(out, "axis {}\n", axis.extent);
  for (const Node& node : kernel.nodes) {
    fmt::format_to(out, "node {} {} ({}) <{}>\n", name_of(node.op), name_of(node.type),
                   fmt::join(node.operands, ","), detail_of(node));
  }
  for (const Statement& statement : kernel.statements) {
    fmt::format_to(out, "store {} [{}] {}\n", statement.target, fmt::join(statement.axes, ","),
                   statement.value);
  }
  if (kernel.run_time_sizes.empty()) return text;
  for (const RunTimeSize& size : kernel.run_time_sizes)
    fmt::format_to(out, "size {} {}\n", size.range.low, size.range.high);
  for (const Tensor& tensor : kernel.tensors)
    fmt::format_to(out, "lengths [{}]\n", fmt::join(tensor.lengths, ","));
  for (const Axis& axis : kernel.axes) fmt::format_to(out, "length {}\n", axis.length);
  return text;
}

}  // namespace

std::string kernel_key(const Kernel& kernel) { return sha256_hex(canonical_text(kernel)); }

}  // namespace kerntune
