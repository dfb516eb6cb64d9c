#include "worker/device/arithmetic.h"

#include <algorithm>

#include "tuner/target/matrix_unit.h"

namespace kerntune {
namespace {

bool may_use_matrix_units(const Kernel& kernel, const Target& target) {
  const auto has_unit = [&](DType type) { return matrix_unit(target, type) != nullptr; };
  return std::ranges::any_of(kernel.tensors, has_unit, &Tensor::type) ||
         std::ranges::any_of(kernel.nodes, [&](const Node& node) {
           return has_unit(node.op == Op::cast ? node.cast_to : node.type);
         });
}

}  // namespace

Arithmetic arithmetic_of(const Kernel& kernel, const Target& target) {
  const KindTraits& traits = traits_of(target.kind);
  const bool exact = std::ranges::count(target.flags, traits.exact_division_flag) > 0;
  return {.function_ulps = traits.function_ulps + 1,  // The evaluator's own library errs too.
          .division_ulps = exact ? 0 : traits.division_ulps,
          .flushes_subnormals = traits.flushes_subnormals,
          .truncates_products = may_use_matrix_units(kernel, target),
          .tf32 = matrix_unit(target, DType::f32) != nullptr,
          .winograd = target.winograd};
}

}  // namespace kerntune
