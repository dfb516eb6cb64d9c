#include "worker/device/arithmetic.h"

#include <algorithm>

#include "tuner/target/matrix_unit.h"

namespace kerntune {
namespace {

// The worst documented error of any function in the language, plus the evaluator's own 1 ulp. That
// is `powf` in CUDA 11, and `pow` and `erf` in OpenCL.
constexpr double kCudaFunctionUlps = 9 + 1;
constexpr double kOpenClFunctionUlps = 16 + 1;
// The standard allows 2.5 for `/` and 3 for sqrt.
constexpr double kOpenClDivisionUlps = 3;

bool may_use_matrix_units(const Kernel& kernel, const Target& target) {
  const auto has_unit = [&](DType type) { return matrix_unit(target, type) != nullptr; };
  return std::ranges::any_of(kernel.tensors, has_unit, &Tensor::type) ||
         std::ranges::any_of(kernel.nodes, [&](const Node& node) {
           return has_unit(node.op == Op::cast ? node.cast_to : node.type);
         });
}

}  // namespace

Arithmetic arithmetic_of(const Kernel& kernel, const Target& target) {
  if (target.kind == DeviceKind::cuda) {
    return {.function_ulps = kCudaFunctionUlps,
            .truncates_products = may_use_matrix_units(kernel, target),
            .tf32 = matrix_unit(target, DType::f32) != nullptr};
  }
  if (target.kind == DeviceKind::opencl) {
    const bool exact = std::ranges::count(target.flags, std::string(kExactDivisionFlag)) > 0;
    return {.function_ulps = kOpenClFunctionUlps,
            .division_ulps = exact ? 0 : kOpenClDivisionUlps,
            .flushes_subnormals = true};
  }
  return {};
}

}  // namespace kerntune
