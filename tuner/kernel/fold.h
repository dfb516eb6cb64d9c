// Arithmetic on literal nodes, giving exactly what a running kernel would compute.
#pragma once

#include <optional>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// A literal of compute type `type`: `value` wraps, rounds or saturates as in a cast.
Node integer_literal(int64_t value, DType type);
Node real_literal(double value, DType type);

// Nothing for a cast to a 16-bit float, which is left to run time.
std::optional<Node> fold_cast(const Node& literal, DType to);

struct Folded {
  Node literal;
  bool wrapped = false;  // The exact integer result did not fit.
};

// `op` on literals of one numeric type; a unary `op` ignores `b`, and an integer divisor is not 0.
// Nothing if `op` is not folded, or if the result is NaN, which no literal holds.
std::optional<Folded> fold(Op op, const Node& a, const Node& b);

}  // namespace kerntune
