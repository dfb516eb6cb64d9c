// Arithmetic. Integer sums and products go through unsigned types, so they wrap under any flags.
#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <numeric>

#include "tuner/base/lists.h"
#include "tuner/render/c_writer.h"

namespace kerntune {

std::string CWriter::formula(Expr expr) {
  const ExprNode& node = exprs_[expr];
  const CType type = type_of(expr);
  switch (node.kind) {
    case ExprKind::lane: {
      std::vector<int> numbers(node.lanes);
      std::iota(numbers.begin(), numbers.end(), 0);
      return fmt::format("({}){{{}}}", prelude_.type(type), fmt::join(numbers, ", "));
    }
    case ExprKind::linear: return sum(node, type);
    case ExprKind::load:
    case ExprKind::element: return loaded(node);
    case ExprKind::exchange:
      return fmt::format("__shfl_xor_sync(0xffffffff, {}, {})", value(node.operands[0]),
                         node.integer);
    case ExprKind::apply: return applied(expr);
    case ExprKind::accumulate:
      if (node.op != Op::add) return applied(expr);
      return accumulated(value_as(node.operands[0], type), node.operands[1], type);
    case ExprKind::cast: return cast(expr);
    case ExprKind::typed:
      if (node.op != Op::dot) return reinterpreted(expr);
      return with_dot(value_as(exprs_.zero(DType::i32), type), node, type);
    case ExprKind::shuffle: {
      const std::string first = value_as(node.operands[0], type);
      return shuffled(first, value_as(node.operands[1], type), node.numbers);
    }
    case ExprKind::reduce_lanes: return across_lanes(node);
    case ExprKind::fold: return folded(expr);
    default: return value(expr);
  }
}

std::string CWriter::converted(const std::string& operand, const CType& from, const CType& to) {
  if (from == to) return operand;
  const std::string name = prelude_.type(to);
  if (to.lanes == 1) return fmt::format("({}){}", name, operand);
  if (from.lanes > 1 && !from.is_float() && !to.is_float() &&
      from.element_bytes() != to.element_bytes())
    return fmt::format("{}({})", prelude_.resize_integers(from, to), operand);
  if (from.lanes > 1) return fmt::format("__builtin_convertvector({}, {})", operand, name);
  // Subtracting 0 spreads a scalar over the lanes, and unlike adding 0 it keeps -0.0.
  return fmt::format("({}){} - ({}){{0}}", prelude_.type({to.element}), operand, name);
}

std::string CWriter::sum(const ExprNode& node, const CType& type) {
  constexpr Interval kSmall{-(int64_t{1} << 52), int64_t{1} << 52};
  bool wraps =
      type.lanes > 1 || !Interval::point(node.integer).within(kSmall) || node.range.is_whole();
  for (size_t i = 0; i < node.operands.size(); ++i) {
    wraps |= !(exprs_[node.operands[i]].range * Interval::point(node.numbers[i])).within(kSmall);
  }
  if (type.element == "i32" && !wraps) {
    // Every partial sum must fit, too.
    Interval partial = hull(Interval::point(0), Interval::point(node.integer));
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Interval term = exprs_[node.operands[i]].range * Interval::point(node.numbers[i]);
      partial = partial + hull(Interval::point(0), term);
    }
    wraps = !partial.within({-INT32_MAX, INT32_MAX});
  }
  std::string total;
  const auto add = [&](int64_t factor, const std::string& term) {
    uint64_t size = factor < 0 ? -static_cast<uint64_t>(factor) : factor;
    if (type.element == "i32") size = static_cast<uint32_t>(size);
    const std::string number = fmt::format("{}{}", size, wraps ? "u" : "");
    total += total.empty() ? (factor < 0 ? "0 - " : "") : (factor < 0 ? " - " : " + ");
    total += term.empty() ? number : size == 1 ? term : number + " * " + term;
  };
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const Expr operand = node.operands[i];
    const CType term_type{type.element, exprs_[operand].lanes};
    std::string term = term_type.lanes == 1 && (wraps || !on_gpu()) ? value(operand)
                                                                    : value_as(operand, term_type);
    if (wraps) term = fmt::format("({}){}", prelude_.type(term_type.as_unsigned()), term);
    add(node.numbers[i], term);
  }
  if (node.integer != 0) add(node.integer, "");
  return wraps ? fmt::format("({})({})", prelude_.type(type), total) : total;
}

// Not by negation. GCC 12 turns `c > -x` on signed vectors into `x > -c` even where `c` is the
// least integer, which is how a `max` starts. No signed vector is ever negated, for that reason.
std::string CWriter::zero_or_one(const std::string& truth, int lanes) {
  return lanes == 1 ? truth : "(" + truth + " & 1)";
}

std::string CWriter::compare(const std::string& test, const CType& operand_type) {
  if (operand_type.lanes == 1 || operand_type.element_bytes() == 4) return test;
  return converted(test, operand_type.as_signed(), operand_type.with("i32"));
}

std::string CWriter::choose(const std::string& condition, const std::string& yes,
                            const std::string& no, const CType& type) {
  if (type.lanes == 1) return fmt::format("{} ? {} : {}", condition, yes, no);
  return fmt::format("{}({}, {}, {})", prelude_.helper("select", type), condition, yes, no);
}

std::string CWriter::applied(Expr expr) {
  const ExprNode& node = exprs_[expr];
  // The operation works in the widest type among its operands and, unless boolean, its result.
  CType type = type_of(node.type == DType::boolean ? node.operands.back() : expr);
  type.lanes = node.lanes;
  if (exprs_[node.operands.back()].type == DType::i64 && (node.lanes > 1 || on_gpu())) {
    bool narrow = node.range.within(range_of(DType::i32));
    for (Expr operand : node.operands) narrow &= exprs_[operand].range.within(range_of(DType::i32));
    type.element = narrow ? "i32" : "i64";
  }
  std::string result;
  if ((node.op == Op::floor_div || node.op == Op::mod) && !type.is_float()) {
    result = divided(node, type);
  } else if (node.op == Op::shift_left || node.op == Op::shift_right) {
    result = shifted(node, type);
  } else if (node.op == Op::add && exprs_[node.operands[1]].op == Op::dot) {
    result = with_dot(value_as(node.operands[0], type), exprs_[node.operands[1]], type);
  } else {
    const auto operands = mapped(node.operands, [&](Expr operand) {
      return value_as(operand, exprs_[operand].type == DType::boolean ? type.with("i32") : type);
    });
    result = one_extreme(node, operands, type);
    if (result.empty()) result = operation(node.op, operands, type);
  }
  if (node.type == DType::boolean || type == type_of(expr)) return result;
  return converted("(" + result + ")", type, type_of(expr));
}

// The second of two zeros must win, which x86's instructions see to and CUDA's do not. Only CUDA's
// pass on a NaN from either side, but a constant limit is none.
std::string CWriter::one_extreme(const ExprNode& node, const std::vector<std::string>& operands,
                                 const CType& type) {
  if ((node.op != Op::maximum && node.op != Op::minimum) || !type.is_float()) return "";
  const bool is_max = node.op == Op::maximum;
  const auto limit = [&](int side) {
    const ExprNode& operand = exprs_[node.operands[side]];
    return operand.kind == ExprKind::constant ? operand.real() : NAN;
  };
  const auto never_ties = [&](int side) { return !std::isnan(limit(side)) && limit(side) != 0; };
  if (on_gpu()) {
    const bool ties_right = node.kind == ExprKind::accumulate || never_ties(0) || never_ties(1) ||
                            (limit(1) == 0 && std::signbit(limit(1)) != is_max);
    if (!prelude_.dialect().has_extremes || type.element != "f32" || !ties_right) return "";
    return fmt::format("{}({}, {})", prelude_.gpu_function(is_max ? "max" : "min"), operands[0],
                       operands[1]);
  }
  const int side = std::isnan(limit(0)) ? 1 : 0;
  if (type.lanes == 1 || (side == 1 && !never_ties(1))) return "";
  return fmt::format("{}({}, {})", prelude_.helper(is_max ? "greater" : "lesser", type),
                     operands[side], operands[1 - side]);
}

std::string CWriter::operation(Op op, const std::vector<std::string>& operands, const CType& type) {
  const std::string& a = operands.front();
  const std::string& b = operands.back();
  const auto wrapping = [&](std::string_view left, std::string_view symbol) {
    return fmt::format("({0})({2} {3} ({1}){4})", prelude_.type(type),
                       prelude_.type(type.as_unsigned()), left, symbol, b);
  };
  if (op >= Op::eq && op <= Op::ge)
    return compare(fmt::format("{} {} {}", a, name_of(op), b), type);
  switch (op) {
    case Op::bit_and:
    case Op::logical_and: return a + " & " + b;
    case Op::bit_or:
    case Op::logical_or: return a + " | " + b;
    case Op::bit_xor: return a + " ^ " + b;
    case Op::logical_not: return (type.lanes == 1 ? "!" : "~") + a;
    case Op::where: return choose(a, operands[1], b, type);
    case Op::neg: return type.is_float() ? "-" + a : wrapping("0", "-");
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::div:
      if (type.is_float()) return rounded(op, a, b, type);
      return wrapping(fmt::format("({}){}", prelude_.type(type.as_unsigned()), a), name_of(op));
    case Op::maximum:
    case Op::minimum: {
      if (type.is_float() && type.lanes > 1 && !prelude_.on_gpu())
        return fmt::format("{}({}, {})", prelude_.helper(name_of(op), type), a, b);
      // A NaN in `b` fails the comparison and so is chosen. One in `a` needs its own test.
      std::string test = fmt::format("{} {} {}", a, op == Op::maximum ? '>' : '<', b);
      if (type.is_float()) test = fmt::format("(({0}) | ({1} != {1}))", test, a);
      return choose(compare(test, type), a, b, type);
    }
    case Op::abs:
      if (!type.is_float()) return choose(compare(a + " < 0", type), wrapping("0", "-"), a, type);
      [[fallthrough]];
    default: return float_function(op, operands, type);
  }
}

std::string CWriter::divided(const ExprNode& node, const CType& type) {
  const bool wants_quotient = node.op == Op::floor_div;
  const std::string a = value_as(node.operands[0], type);
  const Interval divisor = exprs_[node.operands[1]].range;
  // No CPU has the wide products that dividing 64-bit lanes by a constant takes.
  const bool is_wide = type.lanes > 1 && type.element == "i64" && !is_power_of_two(divisor.low);
  if (!divisor.is_point() || divisor.low <= 0 || is_wide) {
    const std::string function = prelude_.any_width(wants_quotient ? "floor_div" : "mod", type);
    return fmt::format("{}({}, {})", function, a, value_as(node.operands[1], type));
  }
  const auto by = static_cast<uint64_t>(divisor.low);
  if (std::has_single_bit(by)) {
    return wants_quotient ? fmt::format("{} >> {}", a, std::countr_zero(by))
                          : fmt::format("{} & {}", a, by - 1);
  }
  // NVIDIA's compiler divides a small number in 16 bits, with many conversions around it.
  constexpr int kSmallBits = 15;
  constexpr Interval kSmall{0, (1 << kSmallBits) - 1};
  if (on_gpu() && exprs_[node.operands[0]].range.within(kSmall) && divisor.within(kSmall)) {
    const auto places = kSmallBits + std::bit_width(by);
    const std::string quotient =
        fmt::format("({} * {} >> {})", a, ceil_div(int64_t{1} << places, divisor.low), places);
    return wants_quotient ? quotient : fmt::format("{} - {} * {}", a, by, quotient);
  }
  if (exprs_[node.operands[0]].range.low >= 0) {
    return fmt::format("({})(({}){} {} {})", prelude_.type(type), prelude_.type(type.as_unsigned()),
                       a, wants_quotient ? '/' : '%', by);
  }
  // C truncates. `borrow` is -1 where that went the wrong way.
  const std::string borrow = fmt::format("{}({} % {} < 0)", type.lanes == 1 ? "-" : "", a, by);
  return wants_quotient ? fmt::format("{} / {} + {}", a, by, borrow)
                        : fmt::format("{0} % {1} + ({2} & {1})", a, by, borrow);
}

// A count that is out of range shifts every bit out. That holds at either width, since `type` is
// narrower than the node's own only if the result fits.
std::string CWriter::shifted(const ExprNode& node, const CType& type) {
  const int last = 8 * type.element_bytes() - 1;
  const Expr places = node.operands[1];
  const bool is_safe = exprs_[places].range.within({0, last});
  const std::string a = value_as(node.operands[0], type);
  const std::string count =
      value_as(places, is_safe && exprs_[places].lanes == 1 ? CType{type.element} : type);
  const std::string own = prelude_.type(type);
  const std::string bits = prelude_.type(type.as_unsigned());
  const std::string passes = fmt::format("({}){} > {}", bits, count, last);
  const std::string all =
      is_safe ? ""
              : named(type, fmt::format("{}({})({})", type.lanes == 1 ? "0 - " : "", own, passes));
  if (node.op == Op::shift_right) {
    return is_safe ? fmt::format("({}){} >> {}", own, a, count)
                   : fmt::format("({}){} >> (({} | {}) & {})", own, a, count, all, last);
  }
  return is_safe ? fmt::format("({})(({}){} << {})", own, bits, a, count)
                 : fmt::format("({0})(({1}){2} << ({1})({3} & {4})) & ~{5}", own, bits, a, count,
                               last, all);
}

std::string CWriter::with_dot(const std::string& total, const ExprNode& dot, const CType& type) {
  const auto [function, needs_feature] = prelude_.dot(dot.cast_to, type.lanes);
  needs_feature_ |= needs_feature;
  const std::string first = value_as(dot.operands[0], type);
  return fmt::format("{}({}, {}, {}{})", function, total, first, value_as(dot.operands[1], type),
                     needs_feature ? ", native" : "");
}

std::string CWriter::reinterpreted(Expr expr) {
  const ExprNode& node = exprs_[expr];
  const CType to = type_of(expr);
  const CType from = stored_as(exprs_[node.operands[0]].type, node.lanes);
  const std::string operand = value_as(node.operands[0], from);
  if (bytes_of(node.cast_to) > 2) {
    if (node.lanes > 1) return fmt::format("({}){}", prelude_.type(to), operand);
    return fmt::format("{}({})", prelude_.helper(name_of(node.op), stored_as(node.cast_to)),
                       operand);
  }
  const bool gives_bits = node.op == Op::to_bits;
  return widened(narrowed(operand, gives_bits ? node.cast_to : DType::u16, node.lanes),
                 gives_bits ? DType::u16 : node.cast_to, node.lanes);
}

std::string CWriter::cast(Expr expr) {
  const ExprNode& node = exprs_[expr];
  const ExprNode& source = exprs_[node.operands[0]];
  const CType to = type_of(expr);
  const CType from = type_of(node.operands[0]);
  std::string operand = value(node.operands[0]);
  if (source.type == DType::boolean) operand = zero_or_one(operand, from.lanes);

  if (node.cast_to == DType::boolean) return compare(operand + " != 0", from);
  if (from.is_float() && !to.is_float()) {
    const Interval range = range_of(node.cast_to);
    if (from.lanes > 1) {
      const bool is_narrow = to.element == "i32";
      return fmt::format("{}({}, {}, {})",
                         prelude_.helper(is_narrow ? "saturate_i32" : "saturate_i64", from),
                         operand, value(exprs_.integer(range.low)), range.high);
    }
    const std::string saturate = prelude_.helper("saturate", from);
    const std::string clamped = fmt::format("{}({}, {}, {})", saturate, operand,
                                            value(exprs_.integer(range.low)), range.high);
    return converted(clamped, from.with("i64"), to);
  }
  if (node.cast_to == node.type || (!to.is_float() && source.range.within(range_of(node.cast_to))))
    return converted(operand, from, to);
  if (!to.is_float()) {
    // Within the lanes, which is cheaper than narrowing and widening them.
    const std::string whole = named(to, converted(named(from, operand), from, to));
    const int spare = 8 * (to.element_bytes() - bytes_of(node.cast_to));
    return fmt::format("({0})(({1})(({2}){3} << {4}) >> {4})", prelude_.type(to),
                       prelude_.type(range_of(node.cast_to).low < 0 ? to : to.as_unsigned()),
                       prelude_.type(to.as_unsigned()), whole, spare);
  }
  std::string computed = converted(operand, from, to);
  if (exprs_.rounds_twice(node.operands[0], node.cast_to)) {
    // An f64 holds any i32.
    const CType wide = from.lanes > 1 && from.element == "i32" ? from.with("f64") : from;
    computed = fmt::format("{}({})",
                           prelude_.any_width(wide.is_float() ? "cut_float" : "cut_integer", wide),
                           converted(operand, from, wide));
  }
  computed = named(to, computed);
  return widened(narrowed(computed, node.cast_to, to.lanes), node.cast_to, to.lanes);
}

std::string CWriter::shuffled(const std::string& first, const std::string& second,
                              const std::vector<int64_t>& lanes) {
  return fmt::format("__builtin_shufflevector({}, {}, {})", first, second, fmt::join(lanes, ", "));
}

std::string CWriter::across_lanes(const ExprNode& node) {
  const CType type = stored_as(node.type, static_cast<int>(node.integer));
  std::string total = value_as(node.operands[0], type);
  for (int distance = type.lanes / 2; distance >= 1; distance /= 2) {
    std::vector<int64_t> partners(type.lanes);
    for (int lane = 0; lane < type.lanes; ++lane) partners[lane] = lane ^ distance;
    const std::string other = named(type, shuffled(total, total, partners));
    total = named(type, operation(node.op, {total, other}, type));
  }
  return total + "[0]";
}

std::string CWriter::folded(Expr expr) {
  const ExprNode& node = exprs_[expr];
  const CType type = type_of(expr);
  const std::string start = value_as(node.operands[1], type);
  std::string total = fmt::format("t{}", ++names_);
  line(fmt::format("{} {} = {};", prelude_.type(type), total, start));
  const Expr count = exprs_.integer(exprs_.count_of(node.operands[0]));
  open(fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", prelude_.type(type_of(count)),
                   declare_variable(node.operands[0]), value(count)));
  const Expr term = node.operands[2];
  line(fmt::format("{} = {};", total,
                   node.op == Op::add && type.is_float()
                       ? accumulated(total, term, type)
                       : operation(node.op, {total, value_as(term, type)}, type)));
  close();
  return total;
}

}  // namespace kerntune
