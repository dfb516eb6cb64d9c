#include "tuner/kernel/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "tuner/base/error.h"
#include "tuner/kernel/limits.h"

namespace kerntune {
namespace {

constexpr std::array<std::string_view, 4> kRoleNames{"in", "out", "inout", "tmp"};

std::optional<Op> find_op(std::string_view name, Op first, Op last) {
  for (int i = static_cast<int>(first); i <= static_cast<int>(last); ++i) {
    if (name_of(static_cast<Op>(i)) == name) return static_cast<Op>(i);
  }
  return std::nullopt;
}

}  // namespace

Precedence precedence_of(Op op) {
  switch (op) {
    case Op::logical_or: return Precedence::disjunction;
    case Op::logical_and: return Precedence::conjunction;
    case Op::logical_not: return Precedence::negation;
    case Op::bit_or: return Precedence::bit_or;
    case Op::bit_xor: return Precedence::bit_xor;
    case Op::bit_and: return Precedence::bit_and;
    case Op::shift_left:
    case Op::shift_right: return Precedence::shift;
    case Op::add:
    case Op::sub: return Precedence::sum;
    case Op::mul:
    case Op::div:
    case Op::floor_div:
    case Op::mod: return Precedence::product;
    case Op::neg: return Precedence::sign;
    default: return is_comparison(op) ? Precedence::comparison : Precedence::atom;
  }
}

int arity_of(Op op) {
  if (op < Op::load) return 0;
  if (op == Op::where) return 3;
  const bool is_infix = op >= Op::add && op <= Op::logical_or;
  return is_infix || op == Op::maximum || op == Op::minimum || op == Op::pow ? 2 : 1;
}

std::optional<Op> binary_operator_named(std::string_view name) {
  return find_op(name, Op::add, Op::logical_or);
}

std::optional<Op> function_named(std::string_view name) {
  return find_op(name, Op::where, Op::min);
}

std::string function_names() {
  std::string names;
  for (int i = static_cast<int>(Op::where); i <= static_cast<int>(Op::min); ++i) {
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name_of(static_cast<Op>(i)));
  }
  return names + ", bitcast";
}

std::string_view name_of(TensorRole role) { return kRoleNames[static_cast<size_t>(role)]; }

std::optional<TensorRole> role_named(std::string_view name) {
  const auto* found = std::ranges::find(kRoleNames, name);
  if (found == kRoleNames.end()) return std::nullopt;
  return static_cast<TensorRole>(found - kRoleNames.begin());
}

bool is_keyword(std::string_view word) {
  static constexpr std::array<std::string_view, 8> kOthers{"kernel", "size", "repeat", "else",
                                                           "and",    "or",   "not",    "inf"};
  return role_named(word) || std::ranges::find(kOthers, word) != kOthers.end();
}

void check_name(std::string_view name) {
  if (name.empty()) throw InputError("the name is missing");
  if (std::ssize(name) > kMaxNameLength) {
    throw InputError(
        fmt::format("the name is longer than the limit of {} characters", kMaxNameLength));
  }
  if (is_digit(name[0]) || !std::ranges::all_of(name, is_name_character)) {
    std::string shown(name);
    std::ranges::replace_if(
        shown, [](char c) { return c < ' ' || c > '~'; }, '?');
    throw InputError(fmt::format(
        "'{}' is not a name: use ASCII letters, digits and '_', and start with no digit", shown));
  }
  if (is_keyword(name)) throw InputError(fmt::format("'{}' is a keyword, not a name", name));
}

}  // namespace kerntune
