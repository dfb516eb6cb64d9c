// KernelBuilder's expressions: type inference, conversions and the checks on single operations.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "tuner/kernel/builder.h"
#include "tuner/kernel/fold.h"
#include "tuner/kernel/prover.h"
#include "tuner/kernel/vocabulary.h"

namespace kerntune {
namespace {

DType promoted(DType a, DType b) {
  static constexpr std::array kOrder{DType::boolean, DType::i32, DType::i64, DType::f32,
                                     DType::f64};
  return std::ranges::find(kOrder, a) < std::ranges::find(kOrder, b) ? b : a;
}

bool gives_float(Op op) { return op == Op::div || (op >= Op::floor && op <= Op::erf); }

// For these, wrapping an operand first gives the same result as wrapping the exact one.
bool is_modular(Op op) {
  return op == Op::add || op == Op::sub || op == Op::mul ||
         (op >= Op::bit_and && op <= Op::bit_xor);
}

void check_format(DType format) {
  if (!is_float(format)) throw InputError(fmt::format("{} is no float type", name_of(format)));
}

[[noreturn]] void refuse_operand(int position, const std::string& cause) {
  throw BuildError(cause, BuildError::Part::operand, position);
}

}  // namespace

NodeId KernelBuilder::integer(int64_t value) {
  return add(integer_literal(value, DType::i64), /*weak=*/true);
}

NodeId KernelBuilder::real(double value) {
  if (std::isnan(value)) throw InputError("a literal cannot be NaN; compute one as 0.0 / 0.0");
  return add(real_literal(value, DType::f64), /*weak=*/true);
}

NodeId KernelBuilder::axis(AxisId id) {
  return add({.op = Op::axis, .type = DType::i64, .axes = {id}});
}

NodeId KernelBuilder::load(TensorId id, std::vector<NodeId> indices,
                           std::optional<NodeId> otherwise) {
  check_rank(id, indices.size());
  const Tensor& source = tensor(id);
  const int rank = static_cast<int>(indices.size());
  for (int i = 0; i < rank; ++i) {
    if (is_float(type_of(indices[i]))) {
      refuse_operand(
          i, fmt::format("index {} of '{}' is a float; divide with // or cast with i64()", i + 1,
                         source.name));
    }
    indices[i] = cast(indices[i], DType::i64);
    if (!otherwise) check_index(indices[i], id, i);
  }
  const DType type = compute_type(source.type);
  if (otherwise) {
    check_fits(*otherwise, type, rank);
    indices.push_back(cast(*otherwise, type));
  }
  return add({.op = Op::load, .type = type, .operands = std::move(indices), .tensor = id});
}

void KernelBuilder::check_index(NodeId index, TensorId id, int dimension) const {
  const Tensor& source = tensor(id);
  const Interval bounds = nodes_.facts(index).bounds;
  const NodeId length = source.length(dimension);
  const int64_t last = source.shape[dimension] - 1;
  if (length < 0 && bounds.within({0, last})) return;
  if ((bounds.low >= 0 || proves_at_most(nodes_, draft_, {}, {index})) &&
      proves_at_most(nodes_, draft_, {index},
                     length < 0 ? Offset{.constant = last} : Offset{length, -1}))
    return;
  const std::string values = bounds.is_whole() ? "may be any i64"
                             : bounds.is_point()
                                 ? fmt::format("is {}", bounds.low)
                                 : fmt::format("may be from {} to {}", bounds.low, bounds.high);
  const Node* size = length >= 0 && nodes_[length].op == Op::size ? &nodes_[length] : nullptr;
  const std::string allowed =
      length < 0 ? fmt::format("be from 0 to {}", last)
                 : fmt::format("be from 0 to below {} for all values of the run-time sizes",
                               size ? draft_.run_time_sizes[size->integer].name : "that dimension");
  refuse_operand(dimension, fmt::format("index {} of '{}' is out of range: it {}, but must {}; "
                                        "narrow it, or end the load with 'else VALUE'",
                                        dimension + 1, source.name, values, allowed));
}

NodeId KernelBuilder::cast(NodeId value, DType to) {
  if (nodes_[value].op == Op::literal) {
    if (std::optional<Node> literal = fold_cast(nodes_[value], to)) return add(std::move(*literal));
  }
  value = stored_as(value, to);
  if (type_of(value) == to) return value;
  return add({.op = Op::cast, .type = compute_type(to), .operands = {value}, .cast_to = to});
}

DType KernelBuilder::stored_type(NodeId id) const {
  const Node& node = nodes_[id];
  if (node.op == Op::load) return tensor(node.tensor).type;
  if (node.op == Op::to_bits) return bits_type(node.cast_to);
  return names_a_type(node.op) ? node.cast_to : node.type;
}

NodeId KernelBuilder::to_bits(NodeId value, DType format) {
  check_format(format);
  if (!is_float(type_of(value))) refuse_operand(0, "only a float can be turned into its bits");
  // A load's `else` may be a value that its tensor could not hold.
  const bool has_else = nodes_[value].op == Op::load && draft_.has_else(nodes_[value]);
  if (is_weak(value) || has_else || stored_type(value) != format) value = cast(value, format);
  return add({.op = Op::to_bits,
              .type = compute_type(bits_type(format)),
              .operands = {value},
              .cast_to = format});
}

NodeId KernelBuilder::from_bits(NodeId value, DType format) {
  check_format(format);
  if (is_float(type_of(value))) refuse_operand(0, "a float is made from an integer's bits");
  if (is_weak(value) || stored_type(value) != bits_type(format))
    value = cast(value, bits_type(format));
  return add(
      {.op = Op::from_bits, .type = compute_type(format), .operands = {value}, .cast_to = format});
}

NodeId KernelBuilder::invert(NodeId value) {
  if (is_float(type_of(value))) refuse_operand(0, "'~' takes an integer, not a float");
  if (type_of(value) == DType::boolean) return apply(Op::logical_not, {value});
  return apply(Op::bit_xor, {value, integer(-1)});
}

NodeId KernelBuilder::apply(Op op, std::vector<NodeId> operands) {
  if (const int arity = arity_of(op); std::ssize(operands) != arity) {
    throw InputError(fmt::format("'{}' takes {} operand{}, but is given {}", name_of(op), arity,
                                 arity == 1 ? "" : "s", operands.size()));
  }
  if (op == Op::where) return select(std::move(operands));
  if (op >= Op::bit_and && op <= Op::bit_xor && common_type(operands) == DType::boolean) {
    op = op == Op::bit_and ? Op::logical_and : op == Op::bit_or ? Op::logical_or : Op::ne;
  }
  if (op < Op::logical_and || op > Op::logical_not) return arithmetic(op, std::move(operands));
  for (int i = 0; i < std::ssize(operands); ++i) {
    check_boolean(operands[i], fmt::format("an operand of '{}'", name_of(op)), i);
  }
  return add({.op = op, .type = DType::boolean, .operands = std::move(operands)});
}

NodeId KernelBuilder::reduce(Op op, std::vector<AxisId> axes, NodeId term) {
  if (axes.empty()) throw InputError(fmt::format("'{}' needs at least one axis", name_of(op)));
  bind(axes);
  const DType type = promoted(common_type({&term, 1}), DType::i32);
  return add({.op = op, .type = type, .operands = {cast(term, type)}, .axes = std::move(axes)});
}

DType KernelBuilder::common_type(std::span<const NodeId> values) const {
  DType type = DType::boolean;
  const bool all_weak = std::ranges::all_of(values, [&](NodeId id) { return is_weak(id); });
  for (const NodeId id : values) {
    const DType least_for_literal = is_float(type_of(id)) ? DType::f32
                                    : all_weak            ? DType::i64
                                                          : DType::i32;
    type = promoted(type, is_weak(id) ? least_for_literal : type_of(id));
  }
  return type;
}

// Gives every literal of a weak value the compute type `type`.
NodeId KernelBuilder::settle(NodeId weak, DType type) {
  if (nodes_[weak].op == Op::literal) return cast(weak, type);
  const std::pair key(weak, type);
  if (const auto found = settled_.find(key); found != settled_.end()) return found->second;
  Node choice = nodes_[weak];
  choice.type = type;
  for (const int i : {1, 2}) choice.operands[i] = settle(choice.operands[i], type);
  return settled_[key] = add(std::move(choice));
}

// Settles a weak `value` so that converting it to `type` afterwards loses nothing more.
NodeId KernelBuilder::stored_as(NodeId value, DType type) {
  if (!is_weak(value)) return value;
  // A float stays one until the conversion, which saturates at the ends of `type` itself.
  const bool keeps_type = type == DType::boolean || (is_float(type_of(value)) && !is_float(type));
  return settle(value, keeps_type ? type_of(value) : compute_type(type));
}

void KernelBuilder::check_fits(NodeId value, DType type, int position) const {
  if (!is_weak(value) || type_of(value) != DType::i64 || type != DType::i32) return;
  const Interval bounds = nodes_.facts(value).bounds;
  if (bounds.within(range_of(type))) return;
  refuse_operand(position,
                 fmt::format("{} does not fit the i32 that it meets; widen that with i64()",
                             bounds.low < range_of(type).low ? bounds.low : bounds.high));
}

void KernelBuilder::check_boolean(NodeId value, std::string_view what, int position) const {
  if (type_of(value) == DType::boolean) return;
  refuse_operand(position, fmt::format("{} must be bool, not {}; compare it, as in x != 0", what,
                                       name_of(common_type({&value, 1}))));
}

NodeId KernelBuilder::select(std::vector<NodeId> operands) {
  check_boolean(operands[0], "the condition of 'where'", 0);
  if (is_weak(operands[1]) && is_weak(operands[2])) {
    const DType held_as = promoted(type_of(operands[1]), type_of(operands[2]));
    return add({.op = Op::where, .type = held_as, .operands = std::move(operands)}, /*weak=*/true);
  }
  const DType type = common_type(std::span(operands).subspan(1));
  for (const int i : {1, 2}) {
    check_fits(operands[i], type, i);
    operands[i] = cast(operands[i], type);
  }
  return add({.op = Op::where, .type = type, .operands = std::move(operands)});
}

// Everything with numeric operands, comparisons included.
NodeId KernelBuilder::arithmetic(Op op, std::vector<NodeId> operands) {
  const DType common = common_type(operands);
  const DType type = promoted(common, gives_float(op) ? DType::f32 : DType::i32);
  if ((op == Op::floor_div || op == Op::mod) && !is_float(type)) {
    const Node& divisor = nodes_[operands[1]];
    if (divisor.op == Op::literal && divisor.integer == 0) {
      if (allows_zero_divisors_) return cast(integer(0), type);
      refuse_operand(1, fmt::format("integer '{}' by zero", name_of(op)));
    }
  }
  if (is_bitwise(op) && is_float(type)) {
    refuse_operand(is_float(type_of(operands[0])) ? 0 : 1,
                   fmt::format("'{}' takes integers, not floats; {}", name_of(op),
                               op == Op::bit_xor ? "for a power, write pow(x, y)"
                                                 : "bitcast() gives a float's bits"));
  }
  // Literals alone stay weak, except that `/` of integers is f32.
  if (std::ranges::all_of(operands, [&](NodeId id) { return is_weak(id); }) && type == common) {
    if (const std::optional<NodeId> folded = fold_literals(op, operands, true)) return *folded;
  }
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (!is_modular(op)) check_fits(operands[i], type, i);
    operands[i] = cast(operands[i], type);
  }
  if (const std::optional<NodeId> folded = fold_literals(op, operands, false)) return *folded;
  if (const auto same = as_arithmetic(op, operands.front(), operands.back())) return *same;
  return add({.op = op,
              .type = is_comparison(op) ? DType::boolean : type,
              .operands = std::move(operands)});
}

// `k >> 5` is `k // 32`, and so on. In that form, the analysis of indices understands it.
std::optional<NodeId> KernelBuilder::as_arithmetic(Op op, NodeId value, NodeId constant) {
  if (!is_bitwise(op) || nodes_[constant].op != Op::literal) return std::nullopt;
  const int64_t number = nodes_[constant].integer;
  const int64_t most_places = 8 * bytes_of(type_of(value)) - 2;
  if (number < 0) return std::nullopt;
  if (op == Op::bit_and && number >> most_places == 0 && is_power_of_two(number + 1))
    return arithmetic(Op::mod, {value, integer(number + 1)});
  if (op < Op::shift_left || number > most_places) return std::nullopt;
  return arithmetic(op == Op::shift_left ? Op::mul : Op::floor_div,
                    {value, integer(int64_t{1} << number)});
}

std::optional<NodeId> KernelBuilder::fold_literals(Op op, const std::vector<NodeId>& operands,
                                                   bool weak) {
  const Node& a = nodes_[operands.front()];
  const Node& b = nodes_[operands.back()];
  if (a.op != Op::literal || b.op != Op::literal) return std::nullopt;
  // Only weak literals can still differ in type, and then one is an integer.
  const auto as_common = [&](const Node& literal) {
    const DType type = promoted(a.type, b.type);
    return literal.type == type ? literal : integer_literal(literal.integer, type);
  };
  std::optional<Folded> folded = fold(op, as_common(a), as_common(b));
  if (!folded) return std::nullopt;
  if (folded->wrapped) ++wrapped_folds_;
  return add(std::move(folded->literal), weak);
}

}  // namespace kerntune
