#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tuner/base/error.h"
#include "tuner/kernel/kernel.h"
#include "tuner/kernel/node_table.h"

namespace kerntune {

// An error that lies in one part of what a KernelBuilder call was given, so that the caller can
// point at it.
class BuildError : public InputError {
 public:
  enum class Part : uint8_t { operand, node, tensor };

  BuildError(const std::string& message, Part part, int index)
      : InputError(message), part_(part), index_(index) {}

  Part part() const { return part_; }
  // The position among the call's operands, or the id that the builder gave the node or tensor.
  int index() const { return index_; }

 private:
  Part part_;
  int index_;
};

// A dimension or an extent: the most that it can be, and its node if it is given at run time.
struct Length {
  int64_t most = 1;
  NodeId node = -1;
};

// The only maker of Kernels: the text parser and the protobuf conversion both go through it, so
// the language's types, checks and limits live here alone. Any call may throw InputError, after
// which the builder is of no more use. The ids it takes are those it returned; finish() renumbers.
class KernelBuilder {
 public:
  explicit KernelBuilder(std::string_view name);

  // Declarations.
  void set_repeat(int64_t repeat);
  // `value`, here and in length_of(), is one that is_size() accepts.
  void add_size(std::string_view name, NodeId value);
  void add_run_time_size(RunTimeSize size);
  // Fixing a run-time size may make a computed divisor a constant 0, which must still give 0.
  void allow_zero_divisors() { allows_zero_divisors_ = true; }
  Length length_of(NodeId value) const;
  TensorId add_tensor(std::string_view name, TensorRole role, DType type,
                      const std::vector<Length>& shape);
  void set_range(TensorId id, ValueRange range);
  void set_constant(TensorId id);
  // One reduce() or define() may bind it.
  AxisId add_axis(std::string_view name, Length extent);

  // Whether it is integer arithmetic on sizes and literals.
  bool is_size(NodeId id) const { return nodes_.facts(id).size_operations <= kMaxSizeOperations; }
  std::optional<NodeId> size_named(std::string_view name) const;
  std::optional<TensorId> tensor_named(std::string_view name) const;
  const Tensor& tensor(TensorId id) const { return draft_.tensors[id]; }
  // Throws unless `name` is a valid name that no size or tensor has.
  void check_unused(std::string_view name) const;
  // Throws unless the tensor has `indices` dimensions.
  void check_rank(TensorId id, size_t indices) const;

  // Expressions. A literal is weak: it takes its type from what it meets.
  NodeId integer(int64_t value);
  NodeId real(double value);
  NodeId axis(AxisId id);
  NodeId load(TensorId id, std::vector<NodeId> indices, std::optional<NodeId> otherwise);
  NodeId cast(NodeId value, DType to);
  // The bits of `value` as the float type `format`, and the float that the low bits stand for.
  NodeId to_bits(NodeId value, DType format);
  NodeId from_bits(NodeId value, DType format);
  // `~value`
  NodeId invert(NodeId value);
  // `op` is an operator or a function: Op::neg to Op::erf.
  NodeId apply(Op op, std::vector<NodeId> operands);
  NodeId reduce(Op op, std::vector<AxisId> axes, NodeId term);

  // That of the tensor or cast that it comes from, or else the one that it is computed in.
  DType stored_type(NodeId id) const;
  // Constant expressions are folded to literals. The reference lasts until the next call.
  const Node& node(NodeId id) const { return nodes_[id]; }
  // How many folds have wrapped around so far. That is fine in a value, but a mistake in a size.
  int wrapped_folds() const { return wrapped_folds_; }

  // Appends the statement target[axes...] = value.
  void define(TensorId target, std::vector<AxisId> axes, NodeId value);

  Kernel finish() const;

 private:
  void check_new_declaration(std::string_view name) const;
  void bind(const std::vector<AxisId>& axes);
  bool is_defined(TensorId id) const;
  void check_reads(const Statement& statement) const;

  NodeId add(Node node, bool weak = false) { return nodes_.add(std::move(node), weak, draft_); }
  bool is_weak(NodeId id) const { return nodes_.facts(id).weak; }
  DType type_of(NodeId id) const { return nodes_[id].type; }
  DType common_type(std::span<const NodeId> values) const;
  NodeId settle(NodeId weak, DType type);
  NodeId stored_as(NodeId value, DType type);
  void check_index(NodeId index, TensorId id, int dimension) const;
  void check_fits(NodeId value, DType type, int position) const;
  void check_boolean(NodeId value, std::string_view what, int position) const;
  NodeId select(std::vector<NodeId> operands);
  NodeId arithmetic(Op op, std::vector<NodeId> operands);
  std::optional<NodeId> as_arithmetic(Op op, NodeId value, NodeId constant);
  std::optional<NodeId> fold_literals(Op op, const std::vector<NodeId>& operands, bool weak);

  Kernel draft_;  // All but the nodes.
  NodeTable nodes_;
  std::map<std::string, NodeId, std::less<>> sizes_;
  AxisSet bound_axes_;
  std::map<std::pair<NodeId, DType>, NodeId> settled_;
  int wrapped_folds_ = 0;
  bool allows_zero_divisors_ = false;
};

}  // namespace kerntune
