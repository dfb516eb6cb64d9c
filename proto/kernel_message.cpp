#include "proto/kernel_message.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "tuner/base/lists.h"
#include "tuner/kernel/builder.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/kernel/vocabulary.h"
#include "tuner/tunable/source.h"

namespace kerntune {
namespace {

using Message = v1::Kernel;

constexpr auto kTypes = std::to_array<std::pair<DType, Message::Type>>({
    {DType::f64, Message::TYPE_F64},
    {DType::f32, Message::TYPE_F32},
    {DType::f16, Message::TYPE_F16},
    {DType::bf16, Message::TYPE_BF16},
    {DType::i64, Message::TYPE_I64},
    {DType::i32, Message::TYPE_I32},
    {DType::i8, Message::TYPE_I8},
    {DType::u8, Message::TYPE_U8},
    {DType::boolean, Message::TYPE_BOOL},
    {DType::i16, Message::TYPE_I16},
    {DType::u16, Message::TYPE_U16},
    {DType::u32, Message::TYPE_U32},
});

constexpr auto kRoles = std::to_array<std::pair<TensorRole, Message::Role>>({
    {TensorRole::in, Message::ROLE_IN},
    {TensorRole::out, Message::ROLE_OUT},
    {TensorRole::inout, Message::ROLE_INOUT},
    {TensorRole::tmp, Message::ROLE_TMP},
});

// clang-format off
constexpr auto kOps = std::to_array<std::pair<Op, Message::Op>>({
    {Op::literal, Message::OP_LITERAL},  {Op::axis, Message::OP_AXIS},
    {Op::load, Message::OP_LOAD},        {Op::cast, Message::OP_CAST},
    {Op::neg, Message::OP_NEG},          {Op::add, Message::OP_ADD},
    {Op::sub, Message::OP_SUB},          {Op::mul, Message::OP_MUL},
    {Op::div, Message::OP_DIV},          {Op::floor_div, Message::OP_FLOOR_DIV},
    {Op::mod, Message::OP_MOD},          {Op::eq, Message::OP_EQ},
    {Op::ne, Message::OP_NE},            {Op::lt, Message::OP_LT},
    {Op::le, Message::OP_LE},            {Op::gt, Message::OP_GT},
    {Op::ge, Message::OP_GE},            {Op::logical_and, Message::OP_AND},
    {Op::logical_or, Message::OP_OR},    {Op::logical_not, Message::OP_NOT},
    {Op::where, Message::OP_WHERE},      {Op::maximum, Message::OP_MAXIMUM},
    {Op::minimum, Message::OP_MINIMUM},  {Op::abs, Message::OP_ABS},
    {Op::floor, Message::OP_FLOOR},      {Op::exp, Message::OP_EXP},
    {Op::exp2, Message::OP_EXP2},        {Op::log, Message::OP_LOG},
    {Op::log2, Message::OP_LOG2},        {Op::sqrt, Message::OP_SQRT},
    {Op::rsqrt, Message::OP_RSQRT},      {Op::pow, Message::OP_POW},
    {Op::sin, Message::OP_SIN},          {Op::cos, Message::OP_COS},
    {Op::tanh, Message::OP_TANH},        {Op::sigmoid, Message::OP_SIGMOID},
    {Op::erf, Message::OP_ERF},          {Op::sum, Message::OP_SUM},
    {Op::prod, Message::OP_PROD},        {Op::max, Message::OP_MAX},
    {Op::min, Message::OP_MIN},          {Op::round, Message::OP_ROUND},
    {Op::to_bits, Message::OP_TO_BITS},  {Op::from_bits, Message::OP_FROM_BITS},
    {Op::bit_and, Message::OP_BIT_AND},  {Op::shift_left, Message::OP_SHIFT_LEFT},
    {Op::bit_or, Message::OP_BIT_OR},    {Op::shift_right, Message::OP_SHIFT_RIGHT},
    {Op::bit_xor, Message::OP_BIT_XOR},
});
// clang-format on
static_assert(kOps.size() == static_cast<size_t>(Op::min) - 1, "all but Op::dot and Op::size");

template <typename Ours, typename Wire, size_t kCount>
Wire to_wire(const std::array<std::pair<Ours, Wire>, kCount>& table, Ours value) {
  return std::ranges::find(table, value, &std::pair<Ours, Wire>::first)->second;
}

template <typename Ours, typename Wire, size_t kCount>
Ours from_wire(const std::array<std::pair<Ours, Wire>, kCount>& table, Wire value,
               std::string_view field) {
  const auto found = std::ranges::find(table, value, &std::pair<Ours, Wire>::second);
  if (found != table.end()) return found->first;
  if (value == Wire{}) throw InputError(fmt::format("'{}' is missing", field));
  throw InputError(fmt::format("'{}' is {}, which this version of kerntune does not know", field,
                               static_cast<int>(value)));
}

void write_tensor(const Tensor& tensor, Message::Tensor& out) {
  out.set_name(tensor.name);
  out.set_role(to_wire(kRoles, tensor.role));
  out.set_type(to_wire(kTypes, tensor.type));
  out.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
  out.set_constant(tensor.is_constant);
  if (!tensor.range) return;
  out.mutable_range()->set_low(tensor.range->low);
  out.mutable_range()->set_high(tensor.range->high);
}

void write_node(const Node& node, const Kernel& kernel, Message::Node& out) {
  out.set_op(to_wire(kOps, node.op));
  out.mutable_operands()->Add(node.operands.begin(), node.operands.end());
  out.mutable_axes()->Add(node.axes.begin(), node.axes.end());
  if (node.op == Op::load) out.set_tensor(kernel.tensors[node.tensor].name);
  if (names_a_type(node.op)) out.set_type(to_wire(kTypes, node.cast_to));
  if (node.op != Op::literal) return;
  out.set_type(to_wire(kTypes, node.type));
  if (is_float(node.type)) {
    out.set_real(node.real);
  } else {
    out.set_integer(node.integer);
  }
}

// A field that the node's operation ignores is a mistake of the sender's.
void check_fields(const Message::Node& node, Op op) {
  const auto allow = [&](std::string_view field, bool is_set, bool is_used) {
    if (!is_set || is_used) return;
    throw InputError(fmt::format("{} has no '{}'", Message::Op_Name(node.op()), field));
  };
  allow("integer", node.has_integer(), op == Op::literal);
  allow("real", node.has_real(), op == Op::literal);
  allow("type", node.type() != Message::TYPE_UNSPECIFIED, op == Op::literal || names_a_type(op));
  allow("tensor", !node.tensor().empty(), op == Op::load);
  allow("axes", !node.axes().empty(), op == Op::axis || is_reduction(op));
  if (op != Op::load && node.operands_size() != arity_of(op)) {
    throw InputError(fmt::format("{} has {} operands, but takes {}", Message::Op_Name(node.op()),
                                 node.operands_size(), arity_of(op)));
  }
}

// Replays a message on a KernelBuilder, which numbers tensors and axes as the message does.
class MessageReader {
 public:
  explicit MessageReader(const Message& message) : message_(message), builder_(message.name()) {}

  Kernel read() {
    if (message_.repeat() != 0) builder_.set_repeat(message_.repeat());
    each("sizes", message_.sizes(), [&](const Message::Size& size) {
      builder_.add_size(size.name(), builder_.integer(size.value()));
    });
    each("tensors", message_.tensors(), [&](const Message::Tensor& tensor) { declare(tensor); });
    each("axes", message_.axes(),
         [&](const Message::Axis& axis) { builder_.add_axis(axis.name(), {axis.extent()}); });
    each("nodes", message_.nodes(),
         [&](const Message::Node& node) { ids_.push_back(build(node)); });
    each("statements", message_.statements(), [&](const Message::Statement& s) { define(s); });
    try {
      return builder_.finish();
    } catch (const BuildError& error) {
      fail("tensors", error.index(), error.what());
    }
  }

 private:
  template <typename Entries, typename Step>
  void each(const char* list, const Entries& entries, const Step& step) {
    for (int i = 0; i < entries.size(); ++i) {
      try {
        step(entries[i]);
      } catch (const BuildError& error) {
        const auto node = std::ranges::find(ids_, error.index());
        if (error.part() == BuildError::Part::node && node != ids_.end()) {
          fail("nodes", static_cast<int>(node - ids_.begin()), error.what());
        }
        fail(list, i, error.what());
      } catch (const InputError& error) {
        fail(list, i, error.what());
      }
    }
  }

  [[noreturn]] void fail(const char* list, int index, std::string_view cause) const {
    throw KernelEntryError(
        fmt::format("kernel '{}', {}[{}]: {}", message_.name(), list, index, cause), list, index);
  }

  void declare(const Message::Tensor& tensor) {
    const TensorRole role = from_wire(kRoles, tensor.role(), "role");
    const TensorId id =
        builder_.add_tensor(tensor.name(), role, from_wire(kTypes, tensor.type(), "type"),
                            mapped(tensor.shape(), [](int64_t size) { return Length{size}; }));
    if (tensor.constant()) builder_.set_constant(id);
    if (tensor.has_range()) builder_.set_range(id, {tensor.range().low(), tensor.range().high()});
  }

  NodeId build(const Message::Node& node) {
    const Op op = from_wire(kOps, node.op(), "op");
    check_fields(node, op);
    std::vector<NodeId> operands;
    for (const uint32_t position : node.operands()) operands.push_back(node_at(position));
    if (op == Op::literal) return build_literal(node);
    if (op == Op::load) return build_load(tensor_named(node.tensor()), std::move(operands));
    if (names_a_type(op)) {
      const DType type = from_wire(kTypes, node.type(), "type");
      return op == Op::cast      ? builder_.cast(operands[0], type)
             : op == Op::to_bits ? builder_.to_bits(operands[0], type)
                                 : builder_.from_bits(operands[0], type);
    }
    if (is_reduction(op)) return builder_.reduce(op, axes_at(node.axes()), operands[0]);
    if (op != Op::axis) return builder_.apply(op, std::move(operands));
    if (node.axes_size() != 1) throw InputError("OP_AXIS needs exactly one entry in 'axes'");
    return builder_.axis(axes_at(node.axes())[0]);
  }

  NodeId build_literal(const Message::Node& node) {
    if (!node.has_integer() && !node.has_real()) {
      throw InputError("OP_LITERAL needs 'integer' or 'real'");
    }
    const NodeId weak =
        node.has_real() ? builder_.real(node.real()) : builder_.integer(node.integer());
    if (node.type() == Message::TYPE_UNSPECIFIED) return weak;
    return builder_.cast(weak, from_wire(kTypes, node.type(), "type"));
  }

  NodeId build_load(TensorId tensor, std::vector<NodeId> operands) {
    std::optional<NodeId> otherwise;
    if (operands.size() == builder_.tensor(tensor).shape.size() + 1) {
      otherwise = operands.back();
      operands.pop_back();
    }
    return builder_.load(tensor, std::move(operands), otherwise);
  }

  void define(const Message::Statement& statement) {
    if (!statement.has_value()) throw InputError("'value' is missing");
    const TensorId target = tensor_named(statement.target());
    builder_.define(target, axes_at(statement.axes()), node_at(statement.value()));
  }

  NodeId node_at(uint32_t position) const {
    if (position < ids_.size()) return ids_[position];
    throw InputError(fmt::format("it refers to node {}, but only {} nodes come before it", position,
                                 ids_.size()));
  }

  std::vector<AxisId> axes_at(const google::protobuf::RepeatedField<uint32_t>& positions) const {
    for (const int64_t position : positions) {
      if (position < message_.axes_size()) continue;
      throw InputError(fmt::format("it refers to axis {}, but the kernel has {} axes", position,
                                   message_.axes_size()));
    }
    return {positions.begin(), positions.end()};
  }

  TensorId tensor_named(std::string_view name) const {
    if (const std::optional<TensorId> tensor = builder_.tensor_named(name)) return *tensor;
    check_name(name);
    throw InputError(fmt::format("unknown tensor '{}'", name));
  }

  const Message& message_;
  KernelBuilder builder_;
  std::vector<NodeId> ids_;  // The builder's id for each of the message's nodes so far.
};

Kernel parse_text(const Message& message) {
  if (message.tensors_size() + message.axes_size() + message.nodes_size() +
              message.statements_size() >
          0 ||
      message.repeat() != 0)
    throw InputError("beside `text`, a kernel may have only `name` and `sizes`");
  SizeOverrides sizes;
  for (const Message::Size& size : message.sizes()) sizes[size.name()] = size.value();
  std::vector<Kernel> kernels = parse_kernels(message.text(), "text", sizes);
  const auto chosen = message.name().empty() && kernels.size() == 1
                          ? kernels.begin()
                          : std::ranges::find(kernels, message.name(), &Kernel::name);
  if (chosen == kernels.end()) {
    throw InputError(fmt::format("`name` must pick one of the text's kernels: {}",
                                 fmt::join(mapped(kernels, &Kernel::name), ", ")));
  }
  for (const auto& [name, value] : sizes) {
    if (std::ranges::count(chosen->sizes, name, &Size::name) > 0) continue;
    check_name(name);
    throw InputError(fmt::format("kernel {} has no size {} to set", chosen->name, name));
  }
  return std::move(*chosen);
}

}  // namespace

v1::Kernel to_message(const Tunable& tunable) {
  Message message;
  if (tunable->source() != nullptr) {
    message.set_t1(tunable->text());
    return message;
  }
  const Kernel& kernel = tunable->formula();
  message.set_name(kernel.name);
  for (const Size& size : kernel.sizes) {
    Message::Size& out = *message.add_sizes();
    out.set_name(size.name);
    out.set_value(size.value);
  }
  if (!kernel.run_time_sizes.empty()) {
    message.set_text(tunable->text());
    return message;
  }
  message.set_repeat(kernel.repeat);
  for (const Tensor& tensor : kernel.tensors) write_tensor(tensor, *message.add_tensors());
  for (const Axis& axis : kernel.axes) {
    Message::Axis& out = *message.add_axes();
    out.set_name(axis.name);
    out.set_extent(axis.extent);
  }
  for (const Node& node : kernel.nodes) write_node(node, kernel, *message.add_nodes());
  for (const Statement& statement : kernel.statements) {
    Message::Statement& out = *message.add_statements();
    out.set_target(kernel.tensors[statement.target].name);
    out.mutable_axes()->Add(statement.axes.begin(), statement.axes.end());
    out.set_value(statement.value);
  }
  return message;
}

Tunable from_message(const v1::Kernel& message) {
  if (message.t1().empty()) return formula_from(message);
  if (!message.name().empty() || !message.text().empty())
    throw InputError("a kernel is a formula or has `t1`, not both");
  return source_from_text(message.t1());
}

Kernel formula_from(const v1::Kernel& message) {
  if (!message.text().empty()) return parse_text(message);
  if (message.name().empty()) throw InputError("the kernel has no name and no text");
  check_node_count(message.nodes_size());
  return MessageReader(message).read();
}

}  // namespace kerntune
