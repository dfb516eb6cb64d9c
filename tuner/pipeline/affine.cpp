#include "tuner/pipeline/affine.h"

#include <cmath>

namespace kerntune {
namespace {

constexpr double kLargestValue = 0x1p48;

double reach_of(const Kernel& kernel, const Affine& form) {
  double reach = std::abs(static_cast<double>(form.constant));
  for (const auto& [axis, slope] : form.slopes) {
    reach += std::abs(static_cast<double>(slope)) * static_cast<double>(kernel.axes[axis].extent);
  }
  return reach;
}

std::optional<Affine> combine(const Kernel& kernel, const Node& node,
                              std::map<NodeId, std::optional<Affine>>& forms) {
  if (node.type != DType::i64) return std::nullopt;
  const auto operand = [&](int index) { return forms[node.operands[index]]; };
  switch (node.op) {
    case Op::literal: return scaled_sum(kernel, Affine{}, Affine{.constant = node.integer}, 1);
    case Op::axis:
      return kernel.axes[node.axes[0]].extent == 1 ? Affine{} : Affine{{{node.axes[0], 1}}};
    case Op::neg: return scaled_sum(kernel, Affine{}, operand(0), -1);
    case Op::add: return scaled_sum(kernel, operand(0), operand(1), 1);
    case Op::sub: return scaled_sum(kernel, operand(0), operand(1), -1);
    case Op::mul:
      for (const int side : {0, 1}) {
        if (const auto factor = operand(side); factor && factor->slopes.empty()) {
          return scaled_sum(kernel, Affine{}, operand(1 - side), factor->constant);
        }
      }
      return std::nullopt;
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<Affine> scaled_sum(const Kernel& kernel, const std::optional<Affine>& a,
                                 const std::optional<Affine>& b, int64_t scale) {
  if (!a || !b) return std::nullopt;
  const double scaled = std::abs(static_cast<double>(scale)) * reach_of(kernel, *b);
  if (reach_of(kernel, *a) + scaled > kLargestValue) return std::nullopt;
  Affine sum = *a;
  sum.constant += scale * b->constant;
  for (const auto& [axis, slope] : b->slopes) {
    sum.slopes[axis] += scale * slope;
    if (sum.slopes[axis] == 0) sum.slopes.erase(axis);
  }
  return sum;
}

std::optional<Affine> affine_of(const Pipeline& pipeline, NodeId index) {
  std::map<NodeId, std::optional<Affine>> forms;
  for (const NodeId id : pipeline.nodes_under(index)) {
    forms[id] = combine(pipeline.kernel, pipeline.kernel.nodes[id], forms);
  }
  return forms[index];
}

}  // namespace kerntune
