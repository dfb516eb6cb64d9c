#include "tuner/kernel/evaluate/column.h"

#include <bit>
#include <functional>

#include "tuner/base/random.h"
#include "tuner/kernel/evaluate/float_ops.h"
#include "tuner/kernel/evaluate/integer_ops.h"

namespace kerntune {
namespace {

// Runs a scalar operation down the operands' columns.
class Mapper {
 public:
  Mapper(std::span<const Column* const> operands, Column& result)
      : operands_(operands), result_(result) {
    result.resize(lanes_of(operands));
  }

  template <typename F>
  void unary(F f) const {
    std::ranges::transform(*operands_[0], result_.begin(), f);
  }

  template <typename F>
  void binary(F f) const {
    const Value* a = operands_[0]->data();
    const Value* b = operands_[1]->data();
    const size_t a_step = operands_[0]->size() > 1 ? 1 : 0;
    const size_t b_step = operands_[1]->size() > 1 ? 1 : 0;
    for (Value& value : result_) {
      value = f(*a, *b);
      a += a_step;
      b += b_step;
    }
  }

  void where(DType type) const {
    for (size_t lane = 0; lane < result_.size(); ++lane) {
      const Value& condition = lane_of(*operands_[0], lane);
      const Value& chosen = lane_of(*operands_[condition.integer != 0 ? 1 : 2], lane);
      if (condition.exact()) {
        result_[lane] = chosen;
        continue;
      }
      const Value& other = lane_of(*operands_[condition.integer != 0 ? 2 : 1], lane);
      result_[lane] =
          is_float(type) ? float_ops::either(chosen, other) : integer_ops::either(chosen, other);
    }
  }

 private:
  std::span<const Column* const> operands_;
  Column& result_;
};

Value truth(bool holds, bool doubtful) {
  return Value::of_integer(holds ? 1 : 0, doubtful ? 1 : 0);
}

template <typename Relation>
void compare(const Mapper& map, DType type, Relation holds) {
  if (is_float(type)) {
    map.binary([&](const Value& a, const Value& b) {
      const double error = same_bits(a, b) ? 0 : a.error + b.error;
      return truth(holds(a.real, b.real),
                   error == Value::kUnknown || (error > 0 && std::abs(a.real - b.real) <= error));
    });
  } else {
    map.binary([&](const Value& a, const Value& b) {
      const double error = a.error + b.error;
      return truth(holds(a.integer, b.integer), error > 0 && gap(a.integer, b.integer) <= error);
    });
  }
}

// `and` is decided by a sure false, and `or` by a sure true.
Value connect(const Value& a, const Value& b, int64_t deciding) {
  const bool decided = (a.exact() && a.integer == deciding) || (b.exact() && b.integer == deciding);
  const int64_t result = a.integer == deciding ? deciding : b.integer;
  return truth(result != 0, !decided && !(a.exact() && b.exact()));
}

void apply_float(const Mapper& map, Op op, DType type, const Arithmetic& arithmetic) {
  using namespace float_ops;
  using In = const Value&;
  switch (op) {
    case Op::neg: return map.unary(negate);
    case Op::abs: return map.unary([](In a) { return Value::of_real(std::abs(a.real), a.error); });
    case Op::floor: return map.unary(float_ops::floor);
    case Op::round: return map.unary(float_ops::round);
    case Op::add: return map.binary([=](In a, In b) { return add(type, a, b); });
    case Op::sub: return map.binary([=](In a, In b) { return subtract(type, a, b); });
    case Op::mul: return map.binary([=](In a, In b) { return multiply(type, a, b); });
    case Op::div: return map.binary([=](In a, In b) { return divide(type, a, b, arithmetic); });
    case Op::floor_div:
      return map.binary([=](In a, In b) { return floor_divide(type, a, b, arithmetic); });
    case Op::mod: return map.binary([=](In a, In b) { return modulo(type, a, b); });
    case Op::pow: return map.binary([=](In a, In b) { return power(type, a, b, arithmetic); });
    case Op::maximum: return map.binary([](In a, In b) { return float_ops::maximum(a, b); });
    case Op::minimum: return map.binary([](In a, In b) { return float_ops::minimum(a, b); });
    default: return map.unary([=](In a) { return function(op, type, a, arithmetic); });
  }
}

void apply_integer(const Mapper& map, Op op, DType type) {
  using namespace integer_ops;
  using In = const Value&;
  switch (op) {
    case Op::neg: return map.unary([=](In a) { return negate(type, a); });
    case Op::abs: return map.unary([=](In a) { return integer_ops::abs(type, a); });
    case Op::add: return map.binary([=](In a, In b) { return add(type, a, b); });
    case Op::sub: return map.binary([=](In a, In b) { return subtract(type, a, b); });
    case Op::mul: return map.binary([=](In a, In b) { return multiply(type, a, b); });
    case Op::floor_div: return map.binary([=](In a, In b) { return floor_divide(type, a, b); });
    case Op::mod: return map.binary([](In a, In b) { return modulo(a, b); });
    case Op::maximum: return map.binary([](In a, In b) { return integer_ops::maximum(a, b); });
    case Op::minimum: return map.binary([](In a, In b) { return integer_ops::minimum(a, b); });
    default: return map.binary([=](In a, In b) { return bitwise(op, type, a, b); });
  }
}

}  // namespace

uint64_t identity_of(uint64_t first, uint64_t second) {
  return Random(Random(first).next() + second).next();
}

void identify(const Node& node, std::span<const Column* const> operands, Column& result) {
  const uint64_t operation = static_cast<uint64_t>(node.op) << 16 |
                             static_cast<uint64_t>(node.type) << 8 |
                             static_cast<uint64_t>(node.cast_to);
  for (size_t lane = 0; lane < result.size(); ++lane) {
    // One that has an identity already is an operand, passed on.
    if (result[lane].exact() || result[lane].identity != 0) continue;
    uint64_t identity = operation;
    for (const Column* column : operands) {
      const Value& operand = lane_of(*column, lane);
      if (!operand.exact() && operand.identity == 0) {
        identity = 0;
        break;
      }
      identity = identity_of(identity, operand.exact()
                                           ? std::bit_cast<uint64_t>(operand.real) + operand.integer
                                           : operand.identity);
    }
    result[lane].identity = identity;
  }
}

void apply(const Kernel& kernel, const Node& node, std::span<const Column* const> operands,
           const Arithmetic& arithmetic, Column& result) {
  using In = const Value&;
  const Mapper map(operands, result);
  const DType from = kernel.nodes[node.operands[0]].type;
  switch (node.op) {
    case Op::cast: return map.unary([&](In a) { return convert(a, from, node.cast_to); });
    case Op::to_bits:
      return map.unary([&](In a) { return reinterpret(a, node.cast_to, bits_type(node.cast_to)); });
    case Op::from_bits:
      return map.unary([&](In a) { return reinterpret(a, bits_type(node.cast_to), node.cast_to); });
    case Op::where: return map.where(node.type);
    case Op::eq: return compare(map, from, std::equal_to<>());
    case Op::ne: return compare(map, from, std::not_equal_to<>());
    case Op::lt: return compare(map, from, std::less<>());
    case Op::le: return compare(map, from, std::less_equal<>());
    case Op::gt: return compare(map, from, std::greater<>());
    case Op::ge: return compare(map, from, std::greater_equal<>());
    case Op::logical_and: return map.binary([](In a, In b) { return connect(a, b, 0); });
    case Op::logical_or: return map.binary([](In a, In b) { return connect(a, b, 1); });
    case Op::logical_not: return map.unary([](In a) { return truth(a.integer == 0, !a.exact()); });
    default:
      return is_float(node.type) ? apply_float(map, node.op, node.type, arithmetic)
                                 : apply_integer(map, node.op, node.type);
  }
}

}  // namespace kerntune
