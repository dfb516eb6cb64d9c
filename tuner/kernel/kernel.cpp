#include "tuner/kernel/kernel.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

namespace kerntune {

int64_t Tensor::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string_view name_of(Op op) {
  // clang-format off
  static constexpr std::array<std::string_view, static_cast<size_t>(Op::min) + 1> kNames{
      "literal", "axis", "size", "load", "cast", "to_bits", "from_bits", "dot",
      "-", "+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>",
      "==", "!=", "<", "<=", ">", ">=", "and", "or", "not",
      "where", "maximum", "minimum", "abs", "floor", "round",
      "exp", "exp2", "log", "log2", "sqrt", "rsqrt", "pow", "sin", "cos", "tanh", "sigmoid", "erf",
      "sum", "prod", "max", "min"};
  // clang-format on
  return kNames[static_cast<size_t>(op)];
}

bool Kernel::has_constants() const { return std::ranges::any_of(tensors, &Tensor::is_constant); }

int Kernel::argument_count() const {
  return static_cast<int>(std::ranges::count_if(
      tensors, [](const Tensor& tensor) { return tensor.role != TensorRole::tmp; }));
}

}  // namespace kerntune
