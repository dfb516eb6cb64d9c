// A Kernel says what to compute, and nothing of how: tensors, and formulas over their indices. It
// is checked and typed, and its nodes are in a canonical order, so kernels that differ only in
// names have one key. KernelBuilder makes one, from text or a message.
//
// With run-time sizes, shapes and extents hold the most that they can be, and a `length` is the
// node that gives the true value. So schedules treat it as its largest case.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/base/interval.h"
#include "tuner/kernel/dtype.h"

namespace kerntune {

// Positions in a Kernel's lists.
using TensorId = int;
using AxisId = int;
using NodeId = int;

enum class TensorRole : uint8_t { in, out, inout, tmp };

// The values that test data takes, both ends included.
struct ValueRange {
  double low = 0;
  double high = 0;
  bool operator==(const ValueRange&) const = default;
};

// Dense and row-major. Every dimension is at least 1; a scalar has none.
struct Tensor {
  std::string name;
  TensorRole role = TensorRole::in;
  DType type = DType::f32;
  std::vector<int64_t> shape;
  std::optional<ValueRange> range;
  bool is_constant = false;       // An input that has the same values on every call.
  std::vector<NodeId> lengths{};  // By dimension, and -1 for a fixed one. Empty if all are fixed.

  NodeId length(size_t dimension) const { return lengths.empty() ? -1 : lengths[dimension]; }
  int64_t elements() const;
  int64_t bytes() const { return elements() * bytes_of(type); }
  bool operator==(const Tensor&) const = default;
};

// An i64 that runs from 0 to extent - 1. Exactly one statement or reduction binds it.
struct Axis {
  std::string name;
  int64_t extent = 1;
  NodeId length = -1;  // If the extent is given at run time.
  bool operator==(const Axis&) const = default;
};

// clang-format off
enum class Op : uint8_t {
  literal, axis, size, load, cast, to_bits, from_bits,
  dot,  // Only in a pipeline; see pack_dot_products().
  neg, add, sub, mul, div, floor_div, mod, bit_and, bit_or, bit_xor, shift_left, shift_right,
  eq, ne, lt, le, gt, ge, logical_and, logical_or, logical_not,
  where, maximum, minimum, abs, floor, round,
  exp, exp2, log, log2, sqrt, rsqrt, pow, sin, cos, tanh, sigmoid, erf,
  sum, prod, max, min,
};
// clang-format on

constexpr bool is_reduction(Op op) { return op >= Op::sum; }
constexpr bool is_bitwise(Op op) { return op >= Op::bit_and && op <= Op::shift_right; }
// Whether Node::cast_to is part of the operation.
constexpr bool names_a_type(Op op) { return op >= Op::cast && op <= Op::dot; }
// As written in a kernel file: "+", "and", "exp", "sum".
std::string_view name_of(Op op);

// One operation. Conversions are explicit `cast` nodes, so the operands have the node's own type,
// except: the operand of a cast, `to_bits` or `from_bits`; a load's indices (i64); the operands of
// a comparison (one numeric type); and the condition of `where` (boolean). Arithmetic is never
// boolean; `div`, `floor` and `exp` to `erf` are always floating point.
struct Node {
  Op op = Op::literal;
  DType type = DType::f32;  // A compute type.
  // For a load: one index per dimension, then the `else` value if it has one.
  std::vector<NodeId> operands;
  int64_t integer = 0;         // literal of an integer or boolean type; size: its number
  double real = 0;             // literal of a float type, already rounded to it
  TensorId tensor = -1;        // load
  DType cast_to = DType::f32;  // cast: any type; to_bits, from_bits: the float type
  std::vector<AxisId> axes;    // axis: the one it reads; reduction: those it binds

  bool operator==(const Node&) const = default;
};

// target[axes...] = value. The store converts `value` as a cast to the target's type would.
struct Statement {
  TensorId target = -1;
  std::vector<AxisId> axes;
  NodeId value = -1;
  bool operator==(const Statement&) const = default;
};

struct Size {
  std::string name;
  int64_t value = 0;
  bool operator==(const Size&) const = default;
};

struct RunTimeSize {
  std::string name;
  Interval range;
  std::vector<int64_t> likely{};  // Ascending. Each is tuned as if it were fixed.
  bool operator==(const RunTimeSize&) const = default;
};

// Only KernelBuilder makes one, so all of the following hold. The lists are in canonical order:
// kernels with one key differ only in names, `repeat`, `sizes` and ranges. The `in`, `out` and
// `inout` tensors come first, as declared, then each `tmp` in the order of its statement. Operands
// precede their users, equal expressions share one node, and every node is used. Each written
// tensor has one statement. An `inout` tensor holds its old values until that statement has run.
struct Kernel {
  std::string name;
  int64_t repeat = 1;
  std::vector<Size> sizes;  // The fixed ones, for display: the nodes and shapes hold the values.
  std::vector<Tensor> tensors;
  std::vector<Axis> axes;
  std::vector<Node> nodes;
  std::vector<Statement> statements;
  std::vector<RunTimeSize> run_time_sizes{};  // As declared, which is how they are passed.

  // The number of leading tensors that a caller passes.
  int argument_count() const;
  // Whether its generated code has a prepare step.
  bool has_constants() const;
  // The product of the extents of those axes.
  template <typename Axes>
  double points(const Axes& ids) const {
    double product = 1;
    for (const AxisId id : ids) product *= static_cast<double>(axes[id].extent);
    return product;
  }
  bool has_else(const Node& load) const {
    return load.operands.size() > tensors[load.tensor].shape.size();
  }
  bool operator==(const Kernel&) const = default;
};

}  // namespace kerntune
