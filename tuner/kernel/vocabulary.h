// The words of the kernel language.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// How tightly operators bind, loosest first, as in Python.
enum class Precedence : uint8_t {
  disjunction,
  conjunction,
  negation,
  comparison,
  bit_or,
  bit_xor,
  bit_and,
  shift,
  sum,
  product,
  sign,
  atom,
};

constexpr Precedence tighter_than(Precedence level) {
  return static_cast<Precedence>(static_cast<int>(level) + 1);
}

// `atom` for whatever is not written as an operator.
Precedence precedence_of(Op op);

constexpr bool is_comparison(Op op) { return op >= Op::eq && op <= Op::ge; }
// The number of operands. `op` is not a load.
int arity_of(Op op);

std::optional<Op> binary_operator_named(std::string_view name);
// Reductions included.
std::optional<Op> function_named(std::string_view name);
// All of them, with commas between.
std::string function_names();

std::string_view name_of(TensorRole role);
std::optional<TensorRole> role_named(std::string_view name);

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_name_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || is_digit(c);
}
bool is_keyword(std::string_view word);

// Throws InputError unless `name` is an ASCII identifier, no keyword, and within the length limit.
void check_name(std::string_view name);

}  // namespace kerntune
