// The expressions of a loop nest.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tuner/base/interval.h"
#include "tuner/kernel/kernel.h"

namespace kerntune {

using BufferId = int;

// A position in an ExprPool. Equal expressions have equal positions.
enum class Expr : int {};

enum class ExprKind : uint8_t {
  constant,
  variable,      // A loop's counter, or a run-time size.
  lane,          // The vector 0, 1, 2, ...
  linear,        // integer + the sum of numbers[i] * operands[i], in wrapping i64.
  load,          // Operands: index, mask. Where the mask is false it reads nothing and gives 0.
  apply,         // `op` on the operands.
  accumulate,    // A float sum or extreme, and its next term. Only here may a product stay
                 // unrounded, or either zero win a tie.
  cast,          // To `cast_to`, then to its compute type.
  typed,         // `op`, which is to_bits, from_bits or dot, for the type `cast_to`.
  shuffle,       // Lane i is lane numbers[i] of the two operands laid end to end.
  reduce_lanes,  // `op` over the operand's lanes.
  fold,          // Operands: variable, start, term. `op` over the variable's range.

  // Only for a GPU, whose vectors exist only to be loaded and stored.
  element,   // Lane `integer` of a load.
  join,      // The vector of its operands, to be stored.
  exchange,  // The operand's value in the thread whose number differs by the bits of `integer`.
};

// A scalar operand of a vector node stands for the same value in every lane.
struct ExprNode {
  ExprKind kind = ExprKind::constant;
  DType type = DType::i64;  // A compute type.
  int lanes = 1;
  Op op = Op::literal;
  DType cast_to = DType::i64;
  int64_t integer = 0;  // A constant's bits, a variable's number, a linear offset or a BufferId.
  std::vector<Expr> operands;
  std::vector<int64_t> numbers;
  Interval range;  // Of an integer or boolean, over all lanes.

  double real() const;
  bool operator==(const ExprNode&) const = default;
};

// A sum of multiples of expressions that are neither constant nor linear, ordered by expression.
struct LinearForm {
  std::vector<std::pair<Expr, int64_t>> terms;
  int64_t offset = 0;

  int64_t coefficient(Expr term) const;
  auto operator<=>(const LinearForm&) const = default;
};

// Owns expressions and simplifies them as they are made. Each variable carries its range, so no
// rule needs a context: a pass narrows a range by substituting a new variable, and all that follows
// from it, such as a bounds test that became true, happens in the rebuilding.
class ExprPool {
 public:
  // References stay valid as the pool grows.
  const ExprNode& operator[](Expr expr) const { return nodes_[static_cast<size_t>(expr)]; }
  size_t size() const { return nodes_.size(); }
  const std::string& name_of_variable(const ExprNode& variable) const {
    return variable_names_[variable.integer];
  }

  Expr integer(int64_t value, DType type = DType::i64);
  Expr real(double value, DType type);
  Expr boolean(bool value) { return integer(value ? 1 : 0, DType::boolean); }
  Expr zero(DType type) { return is_float(type) ? real(0, type) : integer(0, type); }
  // A new variable, or the constant if the range holds one value.
  Expr variable(const std::string& name, Interval range);
  Expr lane(int lanes);
  Expr load(BufferId buffer, DType stored, Expr index, Expr mask);
  Expr apply(Op op, std::vector<Expr> operands);
  // `op` on a reduction's total so far and its next term.
  Expr accumulate(Op op, Expr total, Expr term);
  Expr cast(Expr value, DType type);
  Expr typed(Op op, DType type, std::vector<Expr> operands);
  // Whether a cast to `type` could give another result if it went by way of f32.
  bool rounds_twice(Expr value, DType type) const;
  Expr shuffle(Expr first, Expr second, std::vector<int64_t> lanes);
  Expr reduce_lanes(Op op, Expr vector, int lanes);
  Expr fold(Op op, Expr variable, Expr start, Expr term);
  Expr element(Expr vector, int lane);
  Expr join(std::vector<Expr> elements);
  Expr exchange(Expr value, int distance);

  // Index arithmetic.
  LinearForm form_of(Expr index) const;
  Expr linear(LinearForm form);
  Expr add(Expr a, Expr b, int64_t b_scale = 1);
  Expr offset(Expr a, int64_t amount) { return add(a, integer(amount)); }
  Expr scale(Expr a, int64_t factor) { return add(integer(0), a, factor); }
  // Term by term, so that what addresses have in common, and their alignment, still show.
  Expr product(Expr a, Expr b);
  Expr quotient_up(Expr a, int64_t divisor) { return quotient(offset(a, divisor - 1), divisor); }
  Expr quotient(Expr a, int64_t divisor) { return apply(Op::floor_div, {a, integer(divisor)}); }
  Expr modulo(Expr a, int64_t divisor) { return apply(Op::mod, {a, integer(divisor)}); }
  Expr less(Expr a, Expr b) { return apply(Op::lt, {a, b}); }
  Expr both(Expr a, Expr b) { return apply(Op::logical_and, {a, b}); }
  Expr clamp(Expr a, Interval range) {
    return apply(Op::minimum, {apply(Op::maximum, {a, integer(range.low)}), integer(range.high)});
  }
  Interval range_of_form(const LinearForm& form) const;
  // The number of values that a variable which starts at 0 takes.
  int64_t count_of(Expr variable) const { return (*this)[variable].range.high + 1; }
  // Whether its form shows it to be a multiple of `unit`, a power of two.
  bool is_multiple(Expr index, int64_t unit) const;

  bool is_constant(Expr expr, int64_t value) const;
  // Whether it is `index < 0`, the one form that every ordering of indices takes.
  bool is_sign_test(Expr expr) const {
    const ExprNode& node = (*this)[expr];
    return node.op == Op::lt && (*this)[node.operands[0]].type == DType::i64 &&
           is_constant(node.operands[1], 0);
  }
  bool is_true(Expr expr) const { return is_constant(expr, 1); }
  bool is_false(Expr expr) const { return is_constant(expr, 0); }

  // Each key of `replacements` becomes its value. The map gains the results, so that it serves as
  // the memo for further calls.
  using Replacements = std::unordered_map<Expr, Expr>;
  Expr substitute(Expr expr, Replacements& replacements);

 private:
  Expr intern(ExprNode node);
  Expr with_operands(Expr expr, const std::vector<Expr>& operands);
  Expr unsimplified(Op op, DType type, std::vector<Expr> operands);
  std::optional<Expr> simplify_logic(Op op, const std::vector<Expr>& operands);
  std::optional<Expr> simplify_index(Op op, const std::vector<Expr>& operands);
  Expr is_negative(Expr difference);
  Expr divide(Op op, Expr dividend, int64_t divisor);
  // Leaves each term once, in order, and none that is constant or linear.
  void flatten(LinearForm& form) const;
  bool rejoin_digits(LinearForm& form);

  std::deque<ExprNode> nodes_;
  std::unordered_multimap<size_t, Expr> by_hash_;
  std::vector<std::string> variable_names_;
};

}  // namespace kerntune
