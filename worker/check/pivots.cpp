#include "worker/check/pivots.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tuner/kernel/evaluate/conditions.h"
#include "tuner/kernel/vocabulary.h"

namespace kerntune {
namespace {

// Shared nodes could otherwise be reached by exponentially many paths.
constexpr int kMostVisits = 4;

// About the argument at which a function of one operand gives `value`.
double inverse(Op op, double value) {
  switch (op) {
    case Op::neg: return -value;
    case Op::exp: return std::log(value);
    case Op::exp2: return std::log2(value);
    case Op::log: return std::exp(value);
    case Op::log2: return std::exp2(value);
    case Op::sqrt: return value * value;
    case Op::rsqrt: return 1 / (value * value);
    case Op::sin: return std::asin(value);
    case Op::cos: return std::acos(value);
    case Op::tanh: return std::atanh(value);
    case Op::erf: return std::atanh(value) / 1.2;
    case Op::sigmoid: return std::log(value / (1 - value));
    default: return value;
  }
}

}  // namespace

PivotFinder::PivotFinder(const Kernel& kernel)
    : kernel_(kernel), depends_on_data_(data_dependence(kernel)) {
  // Each axis stands at its middle, and loads and reductions count as 0.
  std::vector<Column> values(kernel.nodes.size(), Column(1));
  for (size_t id = 0; id < values.size(); ++id) {
    const Node& node = kernel.nodes[id];
    if (node.op == Op::literal) {
      values[id] = {{node.real, node.integer}};
    } else if (node.op == Op::axis) {
      values[id] = {Value::of_integer(kernel.axes[node.axes[0]].extent / 2)};
    } else if (node.op != Op::load && !is_reduction(node.op) && !depends_on_data_[id]) {
      std::vector<const Column*> operands(node.operands.size());
      std::ranges::transform(node.operands, operands.begin(), [&](NodeId i) { return &values[i]; });
      apply(kernel, node, operands, {}, values[id]);
    }
    typical_.push_back(values[id][0].real + static_cast<double>(values[id][0].integer));
  }
}

Pivots PivotFinder::find(NodeId condition) {
  visits_.clear();
  pivots_.clear();
  turn(condition);
  return pivots_;
}

double PivotFinder::terms_of(const Node& reduction) const {
  double terms = 1;
  for (const AxisId axis : reduction.axes) terms *= static_cast<double>(kernel_.axes[axis].extent);
  return terms;
}

void PivotFinder::turn(NodeId condition) {
  const Node& node = kernel_.nodes[condition];
  if (node.type == DType::boolean) return aim(condition, 0.5);
  if (node.op != Op::load) return make_equal(node.operands[0], node.operands[1]);
  const std::vector<int64_t>& shape = kernel_.tensors[node.tensor].shape;
  for (size_t i = 0; i < shape.size(); ++i) {
    for (const int64_t edge : {int64_t{0}, shape[i]})
      aim(node.operands[i], static_cast<double>(edge));
  }
}

// If both sides are data, they meet at 0.
void PivotFinder::make_equal(NodeId a, NodeId b) {
  if (a == b) return aim(a, NAN);  // `x != x` is the test for it.
  aim(a, typical_[b]);
  aim(b, typical_[a]);
}

void PivotFinder::aim(NodeId id, double value) {
  if (!depends_on_data_[id] || ++visits_[id] > kMostVisits) return;
  const Node& node = kernel_.nodes[id];
  if (node.op == Op::load) return aim_load(node, value);
  const NodeId first = node.operands.front();
  if (is_comparison(node.op)) return make_equal(first, node.operands.back());
  switch (node.op) {
    case Op::cast: return aim(first, node.type == DType::boolean ? 0 : value);
    case Op::sum: return aim(first, value / terms_of(node));
    case Op::prod: return aim(first, std::pow(std::abs(value), 1 / terms_of(node)));
    case Op::abs: aim(first, -value); return aim(first, value);
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::div:
    case Op::floor_div:
    case Op::mod:
    case Op::pow: return aim_pair(node, value);
    default:
      for (const NodeId operand : node.operands) aim(operand, inverse(node.op, value));
  }
}

void PivotFinder::aim_load(const Node& load, double value) {
  const Tensor& tensor = kernel_.tensors[load.tensor];
  if (tensor.role == TensorRole::in || tensor.role == TensorRole::inout) {
    pivots_[load.tensor].push_back(tensor.type == DType::boolean ? 0.5 : value);
  }
  for (const Statement& statement : kernel_.statements) {
    if (statement.target == load.tensor) aim(statement.value, value);
  }
}

void PivotFinder::aim_pair(const Node& node, double value) {
  const NodeId left = node.operands[0];
  const NodeId right = node.operands[1];
  // A side that is no data stays as it is. Two sides of data share the work.
  const auto solve = [&](double if_left, double if_right, std::array<double, 2> if_both) {
    aim(left, depends_on_data_[right] ? if_both[0] : if_left);
    aim(right, depends_on_data_[left] ? if_both[1] : if_right);
  };
  const double a = typical_[left];
  const double b = typical_[right];
  const double root = std::sqrt(std::abs(value));
  switch (node.op) {
    case Op::add: return solve(value - b, value - a, {value / 2, value / 2});
    case Op::sub: return solve(value + b, a - value, {value, 0});
    case Op::mul: return solve(value / b, value / a, {std::copysign(root, value), root});
    case Op::mod: return solve(value, a, {value, 2 * value + 1});
    case Op::pow: return solve(std::pow(value, 1 / b), std::log(value) / std::log(a), {value, 1});
    default: return solve(value * b, a / value, {value, 1});
  }
}

}  // namespace kerntune
