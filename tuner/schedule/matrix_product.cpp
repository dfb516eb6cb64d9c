#include "tuner/schedule/matrix_product.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tuner/base/lists.h"
#include "tuner/kernel/bounds.h"

namespace kerntune {
namespace {

constexpr size_t kMostLeaves = 8;
constexpr int64_t kDepthOfTf32 = 8;
// Arithmetic on integers within this is exact in f32.
constexpr Interval kExactInF32{-(1 << 24), 1 << 24};

// Empty unless all of its values are integers, whatever its type.
std::optional<Interval> whole_values(const Pipeline& pipeline, NodeId root) {
  const Kernel& kernel = pipeline.kernel;
  std::map<NodeId, Interval> known;  // A float that may be anything has the whole range.
  for (const NodeId id : pipeline.nodes_under(root)) {
    const Node& node = kernel.nodes[id];
    const auto operands = mapped(node.operands, [&](NodeId part) { return known.at(part); });
    const auto is_exact = [](Interval values) { return values.within(kExactInF32); };
    Interval& own = known[id];
    if (!is_float(node.type)) {
      own = bounds_of(node, operands, kernel);
    } else if (node.op == Op::literal && node.real == std::trunc(node.real)) {
      own = Interval::point(saturated(node.real, DType::i32));
    } else if (node.op == Op::cast && node.cast_to == DType::f32) {
      own = operands[0];
    } else if (((node.op >= Op::neg && node.op <= Op::mul) || node.op == Op::where) &&
               std::ranges::all_of(operands, is_exact)) {
      own = exact_bounds(node.op, operands);
    }
    if (is_float(node.type) && !is_exact(own)) own = {};
  }
  return known.at(root).is_whole() ? std::nullopt : std::optional(known.at(root));
}

bool holds(DType type, const Pipeline& pipeline, NodeId id) {
  const DType stored = stored_type_of(pipeline.kernel, id);
  if (stored == type || (type == DType::f32 && compute_type(stored) == type)) return true;
  const std::optional<Interval> values = whole_values(pipeline, id);
  const int64_t most = int64_t{1} << format_of(type).digits;
  return values && values->within(is_float(type) ? Interval{-most, most} : range_of(type));
}

// Sets the types of the factors, if there is a pair that holds them.
bool choose_types(const Pipeline& pipeline, DType sum, std::array<MatrixFactor, 2>& factors,
                  bool as_tf32) {
  const auto fit = [&](MatrixFactor& factor, DType type) {
    factor.type = type;
    return holds(type, pipeline, factor.node);
  };
  if (sum == DType::i32) {
    return !as_tf32 && std::ranges::all_of(factors, [&](MatrixFactor& factor) {
      return fit(factor, DType::i8) || fit(factor, DType::u8);
    });
  }
  const auto both = [&](DType type) { return fit(factors[0], type) && fit(factors[1], type); };
  return sum == DType::f32 && (as_tf32 ? both(DType::f32) : both(DType::f16) || both(DType::bf16));
}

// The things that are multiplied together, each with the operand that it is part of, or -1.
void add_leaves(const Pipeline& pipeline, const Stage& stage, NodeId id, int operand,
                std::vector<MatrixFactor>& leaves) {
  if (const auto own = std::ranges::find(stage.operands, id); own != stage.operands.end())
    operand = static_cast<int>(own - stage.operands.begin());
  const Node& node = pipeline.kernel.nodes[id];
  if (node.op != Op::mul || leaves.size() > kMostLeaves)
    return leaves.push_back({operand, id, node.type});
  for (const NodeId part : node.operands) add_leaves(pipeline, stage, part, operand, leaves);
}

bool sums_product(const Pipeline& pipeline, const Stage& stage) {
  const std::vector<Node>& nodes = pipeline.kernel.nodes;
  return stage.reduces() && nodes[stage.reduction].op == Op::sum && nodes[stage.body].op == Op::mul;
}

// The factors are the two leaves that change from one term to the next. They have no types yet.
std::optional<MatrixProduct> with_scales(const Pipeline& pipeline, const Stage& stage) {
  int last = stage.rank() - 1;
  while (last > stage.output_rank && pipeline.extent(stage, last) == 1) --last;
  std::vector<MatrixFactor> leaves;
  add_leaves(pipeline, stage, stage.body, -1, leaves);
  std::vector<NodeId> scales;
  std::vector<NodeId> final_scales;
  const auto is_final = [&](NodeId scale) {
    for (int axis = stage.output_rank; axis < stage.rank(); ++axis) {
      if (pipeline.depends(scale, stage.axes[axis])) return false;
    }
    return !stage.placed;  // A group may go on with the sum in its next block.
  };
  std::erase_if(leaves, [&](const MatrixFactor& leaf) {
    const bool is_scale = !pipeline.depends(leaf.node, stage.axes[last]);
    if (is_scale) (is_final(leaf.node) ? final_scales : scales).push_back(leaf.node);
    return is_scale;
  });
  if (leaves.size() != 2 || std::min(leaves[0].operand, leaves[1].operand) < 0 ||
      leaves[0].operand == leaves[1].operand) {
    return std::nullopt;
  }
  return MatrixProduct{{leaves[0], leaves[1]}, scales, final_scales};
}

std::optional<MatrixProduct> product_in(const Pipeline& pipeline, const Stage& stage,
                                        bool as_tf32) {
  if (!sums_product(pipeline, stage)) return std::nullopt;
  const DType sum = pipeline.kernel.nodes[stage.body].type;
  if (const auto operands = summed_factors(pipeline, stage)) {
    const auto factor = [&](int at) { return MatrixFactor{at, stage.operands[at], sum}; };
    MatrixProduct plain{{factor(operands->first), factor(operands->second)}};
    if (choose_types(pipeline, sum, plain.factors, as_tf32)) return plain;
  }
  std::optional<MatrixProduct> scaled = with_scales(pipeline, stage);
  return scaled && choose_types(pipeline, sum, scaled->factors, as_tf32) ? scaled : std::nullopt;
}

}  // namespace

const MatrixFactor* MatrixProduct::factor_of(int operand) const {
  const auto* factor = std::ranges::find(factors, operand, &MatrixFactor::operand);
  return factor == factors.end() ? nullptr : factor;
}

MatrixProduct MatrixProduct::by_rows(const Pipeline& pipeline, const Stage& stage,
                                     Dimension rows) const {
  if (depends(pipeline, stage, stage.operands[factors[0].operand], rows)) return *this;
  return {{factors[1], factors[0]}, scales, final_scales};
}

bool MatrixProduct::scales_last(const Pipeline& pipeline, const Stage& stage, Dimension depth,
                                int run) const {
  int64_t unchanged = 1;
  for (int axis = depth.last; axis >= depth.first; --axis) {
    const auto changes = [&](NodeId scale) { return pipeline.depends(scale, stage.axes[axis]); };
    if (std::ranges::any_of(scales, changes)) return unchanged % run == 0;
    unchanged *= pipeline.extent(stage, axis);
  }
  return true;
}

DType stored_type_of(const Kernel& kernel, NodeId operand) {
  const Node& node = kernel.nodes[operand];
  if (node.op == Op::cast) return node.cast_to;
  if (node.op != Op::load) return node.type;
  if (kernel.has_else(node)) {
    const Node& other = kernel.nodes[node.operands.back()];
    if (other.op != Op::literal || other.integer != 0 || other.real != 0) return node.type;
  }
  return kernel.tensors[node.tensor].type;
}

std::optional<std::pair<int, int>> summed_factors(const Pipeline& pipeline, const Stage& stage) {
  if (!sums_product(pipeline, stage)) return std::nullopt;
  const Node& product = pipeline.kernel.nodes[stage.body];
  const auto first = std::ranges::find(stage.operands, product.operands[0]);
  const auto second = std::ranges::find(stage.operands, product.operands[1]);
  if (first == stage.operands.end() || second == stage.operands.end()) return std::nullopt;
  return std::pair(static_cast<int>(first - stage.operands.begin()),
                   static_cast<int>(second - stage.operands.begin()));
}

std::optional<MatrixProduct> matrix_product_of(const Pipeline& pipeline, const Stage& stage) {
  const std::optional<MatrixProduct> exact = product_in(pipeline, stage, false);
  return exact ? exact : product_in(pipeline, stage, true);
}

std::optional<MatrixProduct> matrix_product_of(const Pipeline& pipeline, const Stage& stage,
                                               const StageSchedule& schedule) {
  if (!schedule.uses_matrix_unit()) return std::nullopt;
  const std::optional<MatrixProduct> rounded = schedule.loops.back().extent == kDepthOfTf32
                                                   ? product_in(pipeline, stage, true)
                                                   : std::nullopt;
  return rounded ? rounded : matrix_product_of(pipeline, stage);
}

const MatrixUnit* matrix_unit_for(const Pipeline& pipeline, const Stage& stage,
                                  const Target& target) {
  const std::optional<MatrixProduct> product = matrix_product_of(pipeline, stage);
  return product ? product->unit_on(target) : nullptr;
}

std::string why_no_matrix_unit(const Pipeline& pipeline, const Stage& stage, const Target& target) {
  if (matrix_unit(target, DType::f16) == nullptr) return "they need CUDA, and sm_80 or later";
  const std::vector<Node>& nodes = pipeline.kernel.nodes;
  if (!sums_product(pipeline, stage)) {
    return stage.reduces() && nodes[stage.body].op == Op::div
               ? "it is not a sum of products; multiply by the divisor's reciprocal"
               : "it is not a sum of products";
  }
  int long_axes = 0;
  for (int axis = 0; axis < stage.output_rank; ++axis)
    long_axes += pipeline.extent(stage, axis) > 1 ? 1 : 0;
  if (long_axes < 2) return "its result is a single row, and a matrix needs several";
  const DType sum = nodes[stage.body].type;
  if (sum != DType::f32 && sum != DType::i32)
    return fmt::format("they add up in f32 or i32, and not in {}", name_of(sum));
  if (matrix_product_of(pipeline, stage))
    return "no 16-bit type holds both factors exactly; cast them to one, or give --tf32";
  const auto is_sum = [&](NodeId id) { return is_reduction(nodes[id].op); };
  if (std::ranges::any_of(pipeline.nodes_under(stage.body), is_sum))
    return "its terms hold another sum; write one sum over all axes, with the scales inside";
  if (with_scales(pipeline, stage)) {
    return "a factor may not fit i8 or u8; take any zero point out of the sum, as in "
           "sum(A * W) - Z * sum(W)";
  }
  return "a term must be a factor of the rows, times a factor of the columns, times any scales; a "
         "scale must be the same for a group of terms whose length divides the sum's";
}

}  // namespace kerntune
