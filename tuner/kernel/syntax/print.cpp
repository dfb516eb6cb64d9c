#include "tuner/kernel/syntax/print.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "tuner/kernel/limits.h"
#include "tuner/kernel/reachable.h"
#include "tuner/kernel/vocabulary.h"

namespace kerntune {
namespace {

// A shared expression with more nodes than this, written out in full, gets a name.
constexpr int kLargestRepeated = 12;

std::string real_text(double value, DType type) {
  std::string text = fmt::format("{}", value);
  if (type == DType::f32) {
    // The parser rounds through f64, which the shortest f32 digits do not always survive.
    const std::string shorter = fmt::format("{}", static_cast<float>(value));
    double parsed = 0;
    std::from_chars(shorter.data(), shorter.data() + shorter.size(), parsed);
    if (static_cast<float>(parsed) == value) text = shorter;
  }
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

class StatementPrinter {
 public:
  StatementPrinter(const Kernel& kernel, const Statement& statement)
      : kernel_(kernel), statement_(statement) {
    for (const Size& size : kernel.sizes) names_in_use_.insert(size.name);
    for (const RunTimeSize& size : kernel.run_time_sizes) names_in_use_.insert(size.name);
    for (const Tensor& tensor : kernel.tensors) names_in_use_.insert(tensor.name);
    std::map<NodeId, int> sizes;
    for (const NodeId id : reachable_from(statement.value, kernel.nodes)) {
      int size = 1;
      for (const NodeId operand : kernel.nodes[id].operands) {
        size += sizes[operand];
        if (sizes[operand] > kLargestRepeated) ++large_uses_[operand];
      }
      sizes[id] = std::min(size, kLargestRepeated + 1);
    }
  }

  std::string print() && {
    const Tensor& target = kernel_.tensors[statement_.target];
    text_ = target.name + "[";
    for (const AxisId axis : statement_.axes) {
      if (axis != statement_.axes.front()) text_ += ", ";
      text_ += bind(axis);
    }
    text_ += "] = ";
    const bool store_gives_type = compute_type(target.type) == kernel_.nodes[statement_.value].type;
    write(statement_.value, Precedence::disjunction, store_gives_type);
    return std::move(text_);
  }

  // One of the statement's nodes. Its free axes keep their own names.
  std::string print(NodeId id, bool is_length) && {
    for (AxisId axis = 0; axis < std::ssize(kernel_.axes); ++axis) {
      axis_names_[axis] = kernel_.axes[axis].name;
    }
    if (is_length) large_uses_.clear();  // A name could clash with one of a statement's.
    write_operation(kernel_.nodes[id]);
    return std::move(text_);
  }

 private:
  // Axes that came in a message, or that equal reductions share, may clash by name.
  std::string claim(const std::string& wanted) {
    std::string name = wanted;
    for (int suffix = 2; !names_in_use_.insert(name).second; ++suffix) {
      name = fmt::format("{}_{}", wanted.substr(0, kMaxNameLength / 2), suffix);
    }
    return name;
  }

  std::string bind(AxisId axis) { return axis_names_[axis] = claim(kernel_.axes[axis].name); }

  // Brackets whatever binds looser than `loosest`. `typed` says that a literal here would take the
  // right type from its surroundings.
  void write(NodeId id, Precedence loosest, bool typed = false) {
    const Node& node = kernel_.nodes[id];
    if (node.op == Op::literal) return write_literal(node, typed);
    if (const auto named = value_names_.find(id); named != value_names_.end()) {
      text_ += named->second;
      return;
    }
    const bool needs_name = large_uses_[id] > 1;
    const bool bracketed = needs_name || precedence_of(node.op) < loosest;
    if (bracketed) text_ += "(";
    if (needs_name) write_name(id);
    write_operation(node);
    if (bracketed) text_ += ")";
  }

  void write_name(NodeId id) {
    const std::string name = claim("t" + std::to_string(value_names_.size() + 1));
    value_names_.emplace(id, name);
    text_ += name + " := ";
  }

  void write_literal(const Node& node, bool typed) {
    const std::string digits =
        is_float(node.type) ? real_text(node.real, node.type) : std::to_string(node.integer);
    const bool bare = typed && node.type != DType::boolean;
    text_ += bare ? digits : fmt::format("{}({})", name_of(node.type), digits);
  }

  void write_operation(const Node& node) {
    if (node.op == Op::axis) {
      text_ += axis_names_[node.axes[0]];
    } else if (node.op == Op::size) {
      text_ += kernel_.run_time_sizes[node.integer].name;
    } else if (node.op == Op::load) {
      write_load(node);
    } else if (is_reduction(node.op)) {
      write_reduction(node);
    } else if (node.op == Op::to_bits || node.op == Op::from_bits) {
      write_bitcast(node);
    } else if (precedence_of(node.op) == Precedence::atom) {
      write_call(node);
    } else {
      write_operator(node);
    }
  }

  void write_load(const Node& node) {
    const Tensor& tensor = kernel_.tensors[node.tensor];
    text_ += tensor.name;
    text_ += '[';
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (i > 0 && i < tensor.shape.size()) text_ += ", ";
      if (i == tensor.shape.size()) text_ += " else ";
      write(node.operands[i], Precedence::disjunction, true);
    }
    text_ += ']';
  }

  void write_reduction(const Node& node) {
    text_ += name_of(node.op);
    for (const AxisId axis : node.axes) {
      text_ += axis == node.axes.front() ? "(" : ", ";
      text_ += bind(axis) + " < " +
               print_length(kernel_, kernel_.axes[axis].extent, kernel_.axes[axis].length);
    }
    text_ += ": ";
    write(node.operands[0], Precedence::disjunction);
    text_ += ')';
    for (const AxisId axis : node.axes) names_in_use_.erase(axis_names_[axis]);
  }

  // A narrow operand is a load or a cast, and so shows its size. Any other needs a cast for that.
  void write_bitcast(const Node& node) {
    const bool gives_bits = node.op == Op::to_bits;
    const DType from = gives_bits ? node.cast_to : bits_type(node.cast_to);
    const bool needs_cast =
        from == compute_type(from) || kernel_.nodes[node.operands[0]].op == Op::literal;
    text_ += needs_cast ? fmt::format("bitcast({}(", name_of(from)) : "bitcast(";
    write(node.operands[0], Precedence::disjunction, needs_cast);
    text_ += fmt::format("{}, {})", needs_cast ? ")" : "",
                         name_of(gives_bits ? bits_type(node.cast_to) : node.cast_to));
  }

  void write_call(const Node& node) {
    text_ += node.op == Op::cast ? name_of(node.cast_to) : name_of(node.op);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      text_ += i == 0 ? "(" : ", ";
      write(node.operands[i], Precedence::disjunction, takes_type_from_peer(node, i));
    }
    text_ += ')';
  }

  void write_operator(const Node& node) {
    const Precedence level = precedence_of(node.op);
    if (node.operands.size() == 1) {
      text_ += node.op == Op::neg ? "-" : "not ";
      return write(node.operands[0], level);
    }
    // A comparison on the left would read as a chain.
    const Precedence left_level = is_comparison(node.op) ? tighter_than(level) : level;
    write(node.operands[0], left_level, takes_type_from_peer(node, 0));
    text_.append(" ").append(name_of(node.op)).append(" ");
    write(node.operands[1], tighter_than(level), takes_type_from_peer(node, 1));
  }

  // The last two operands have one type. If both are literals, the first spells it out.
  bool takes_type_from_peer(const Node& node, size_t position) const {
    if (node.operands.size() < 2) return false;
    return position + 1 == node.operands.size() ||
           kernel_.nodes[node.operands.back()].op != Op::literal;
  }

  const Kernel& kernel_;
  const Statement& statement_;
  std::map<NodeId, int> large_uses_;
  std::set<std::string> names_in_use_;
  std::map<AxisId, std::string> axis_names_;
  std::map<NodeId, std::string> value_names_;
  std::string text_;
};

std::string declaration_of(const Kernel& kernel, const Tensor& tensor) {
  std::string text =
      fmt::format("{} {}: {}[{}]", name_of(tensor.role), tensor.name, name_of(tensor.type),
                  fmt::join(print_shape(kernel, tensor), ", "));
  if (tensor.range) text += fmt::format(" range({}, {})", tensor.range->low, tensor.range->high);
  return tensor.is_constant ? text + " constant" : text;
}

}  // namespace

std::string print_kernel(const Kernel& kernel) {
  std::string text = fmt::format("kernel {} {{\n", kernel.name);
  for (const Size& size : kernel.sizes) {
    text += fmt::format("  size {} = {}\n", size.name, size.value);
  }
  for (const auto& [name, range, likely] : kernel.run_time_sizes) {
    text += fmt::format("  size {} = range({}, {})", name, range.low, range.high);
    text += likely.empty() ? "\n" : fmt::format(" likely({})\n", fmt::join(likely, ", "));
  }
  if (kernel.repeat != 1) text += fmt::format("  repeat {}\n", kernel.repeat);
  for (const Tensor& tensor : kernel.tensors)
    text += fmt::format("  {}\n", declaration_of(kernel, tensor));
  for (const Statement& statement : kernel.statements) {
    text += fmt::format("  {}\n", StatementPrinter(kernel, statement).print());
  }
  return text + "}\n";
}

std::string print_expression(const Kernel& kernel, NodeId node) {
  const Statement statement{.value = node};
  return StatementPrinter(kernel, statement).print(node, false);
}

std::string print_length(const Kernel& kernel, int64_t most, NodeId length) {
  if (length < 0) return std::to_string(most);
  const Statement statement{.value = length};
  return StatementPrinter(kernel, statement).print(length, true);
}

std::vector<std::string> print_shape(const Kernel& kernel, const Tensor& tensor) {
  std::vector<std::string> shape(tensor.shape.size());
  for (size_t i = 0; i < shape.size(); ++i)
    shape[i] = print_length(kernel, tensor.shape[i], tensor.length(i));
  return shape;
}

}  // namespace kerntune
