#include "tuner/pipeline/addressing.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

namespace kerntune {
namespace {

using Slope = std::optional<int64_t>;

// Slopes past this count as irregular, which keeps the arithmetic below from overflowing.
constexpr double kSteepest = 1e15;

Slope scaled_sum(Slope a, int64_t a_scale, Slope b, int64_t b_scale) {
  if (!a || !b) return std::nullopt;
  if (std::abs(1.0 * *a * a_scale) + std::abs(1.0 * *b * b_scale) > kSteepest) return std::nullopt;
  return *a * a_scale + *b * b_scale;
}

// How much a node grows with one step of `axis`, given that of its operands.
Slope slope_of(const Pipeline& pipeline, NodeId id, AxisId axis, std::map<NodeId, Slope>& slopes) {
  const std::vector<Node>& nodes = pipeline.kernel.nodes;
  const Node& node = nodes[id];
  if (!pipeline.depends(id, axis)) return 0;
  const auto operand = [&](int index) { return slopes[node.operands[index]]; };
  switch (node.op) {
    case Op::axis: return 1;
    case Op::neg: return scaled_sum(operand(0), -1, 0, 0);
    case Op::add: return scaled_sum(operand(0), 1, operand(1), 1);
    case Op::sub: return scaled_sum(operand(0), 1, operand(1), -1);
    case Op::mul:
      for (int side : {0, 1}) {
        const Node& factor = nodes[node.operands[side]];
        if (factor.op == Op::literal) return scaled_sum(operand(1 - side), factor.integer, 0, 0);
      }
      return std::nullopt;
    case Op::floor_div: {
      // Less than one element for each step touches the same lines as one does.
      const Node& divisor = nodes[node.operands[1]];
      const Slope step = operand(0);
      if (divisor.op != Op::literal || !step || std::abs(*step) > divisor.integer)
        return std::nullopt;
      return (*step > 0) - (*step < 0);
    }
    default: return std::nullopt;
  }
}

Addressing unmoving_access(const Pipeline& pipeline, const Stage& stage) {
  Addressing access;
  access.strides.assign(stage.rank(), 0);
  access.guarded.assign(stage.rank(), false);
  access.divided.assign(stage.rank(), false);
  access.is_value.assign(stage.rank(), false);
  for (int axis = 0; axis < stage.rank(); ++axis) {
    access.extents.push_back(pipeline.extent(stage, axis));
    access.varies.push_back(pipeline.has_run_time_length(stage, axis));
  }
  return access;
}

// Whether the index is an axis that cannot leave the tensor's dimension.
bool plainly_inside(const Kernel& kernel, NodeId index, int64_t size) {
  const Node& node = kernel.nodes[index];
  return node.op == Op::axis && kernel.axes[node.axes[0]].extent <= size;
}

void add_load(const Pipeline& pipeline, const Node& load, std::map<NodeId, Slope>& slopes,
              int position, Addressing& access) {
  const Tensor& tensor = pipeline.kernel.tensors[load.tensor];
  const std::vector<int64_t> shape = pipeline.stored_shape(load.tensor);
  Slope stride = 0;
  for (size_t i = 0; i < tensor.shape.size(); ++i) {
    const NodeId index = load.operands[i];
    stride = scaled_sum(stride, shape[i], slopes[index], 1);
    if (pipeline.kernel.has_else(load) && slopes[index] != 0 &&
        !plainly_inside(pipeline.kernel, index, tensor.shape[i])) {
      access.guarded[position] = true;
    }
  }
  Slope& known = access.strides[position];
  if (known && (!stride || std::abs(*stride) > std::abs(*known))) known = stride;
}

}  // namespace

std::optional<int64_t> Addressing::stride(Dimension dimension) const {
  const Slope innermost = strides[dimension.last];
  Slope expected = innermost;
  for (int axis = dimension.last; axis >= dimension.first; --axis) {
    if (extents[axis] > 1 && (!expected || strides[axis] != expected)) return std::nullopt;
    expected =
        varies[axis] && expected != 0 ? std::nullopt : scaled_sum(expected, extents[axis], 0, 0);
  }
  return innermost;
}

bool Addressing::is_guarded(Dimension dimension) const {
  const auto end = guarded.begin() + dimension.last + 1;
  return std::find(guarded.begin() + dimension.first, end, true) != end;
}

int Addressing::last_addressing(Dimension dimension) const {
  while (dimension.last > dimension.first && is_value[dimension.last]) --dimension.last;
  return dimension.last;
}

int64_t Addressing::aligned_run(Dimension dimension, int64_t run) const {
  for (int axis = 0; axis < std::ssize(strides); ++axis) {
    if (axis >= dimension.first && axis <= dimension.last) continue;
    run = std::gcd(run, strides[axis].value_or(0));
  }
  return run;
}

double Addressing::scatter(Dimension dimension) const {
  constexpr int64_t kWarp = 32;
  if (!moves_with(dimension)) return std::numeric_limits<double>::infinity();
  dimension.last = last_addressing(dimension);
  const Slope step = strides[dimension.last];
  if (step.value_or(0) == 0) return kSteepest;
  int first = dimension.last;
  int64_t run = extents[first];
  while (first > dimension.first && stride({first - 1, dimension.last})) run *= extents[--first];
  return std::abs(static_cast<double>(step.value_or(0))) * kWarp /
         static_cast<double>(std::min(run, kWarp));
}

Addressing addressing_of(const Pipeline& pipeline, const Stage& stage, NodeId node) {
  const Kernel& kernel = pipeline.kernel;
  const std::vector<NodeId> nodes = pipeline.nodes_under(node);
  Addressing access = unmoving_access(pipeline, stage);
  for (int position = 0; position < stage.rank(); ++position) {
    std::map<NodeId, Slope> slopes;
    for (NodeId id : nodes) {
      slopes[id] = slope_of(pipeline, id, stage.axes[position], slopes);
      if (kernel.nodes[id].op == Op::floor_div && slopes[id] != 0) access.divided[position] = true;
      if (kernel.nodes[id].op == Op::load) {
        add_load(pipeline, kernel.nodes[id], slopes, position, access);
      }
    }
    // An axis that is used as a value moves no address, but the result still varies with it.
    if (access.strides[position] == 0 && pipeline.depends(node, stage.axes[position])) {
      access.strides[position] = std::nullopt;
      access.is_value[position] = true;
    }
  }
  for (NodeId id : nodes) {
    const Node& part = kernel.nodes[id];
    if (part.op == Op::load) {
      const DType stored = kernel.tensors[part.tensor].type;
      access.bytes = bytes_of(stored);
      access.operations += stored == part.type ? 0 : 2;
    } else if (part.op != Op::literal && part.type != DType::i64) {
      ++access.operations;
    }
  }
  return access;
}

Addressing output_addressing(const Pipeline& pipeline, const Stage& stage) {
  Addressing access = unmoving_access(pipeline, stage);
  access.bytes = bytes_of(pipeline.kernel.tensors[stage.target].type);
  const std::vector<int64_t> strides = pipeline.output_strides(stage);
  for (int axis = 0; axis < stage.output_rank; ++axis) {
    if (access.extents[axis] > 1) access.strides[axis] = strides[axis];
  }
  return access;
}

int native_lanes(const Pipeline& pipeline, const Stage& stage, int vector_bytes) {
  int widest = std::max(4, bytes_of(compute_type(pipeline.kernel.tensors[stage.target].type)));
  for (NodeId id : pipeline.nodes_under(stage.reduces() ? stage.reduction : stage.value)) {
    const Node& node = pipeline.kernel.nodes[id];
    if (node.type == DType::f64 || node.op == Op::load || is_reduction(node.op)) {
      widest = std::max(widest, bytes_of(node.type));
    }
  }
  return std::min(kMostLanes, vector_bytes / widest);
}

}  // namespace kerntune
