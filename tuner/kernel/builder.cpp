// KernelBuilder's tensors, axes and statements.
#include "tuner/kernel/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/base/lists.h"
#include "tuner/kernel/canonical.h"
#include "tuner/kernel/limits.h"
#include "tuner/kernel/reachable.h"
#include "tuner/kernel/vocabulary.h"

namespace kerntune {
namespace {

void check_room(size_t count, int limit, std::string_view what) {
  if (count < limit) return;
  throw InputError(fmt::format("the kernel has more {} than the limit of {}", what, limit));
}

void check_shape(std::string_view name, TensorRole role, DType type,
                 const std::vector<int64_t>& shape) {
  if (std::ssize(shape) > kMaxRank) {
    throw InputError(fmt::format("'{}' has more dimensions than the limit of {}", name, kMaxRank));
  }
  const int64_t limit = role == TensorRole::tmp ? kMaxTmpBytes : kMaxTensorBytes;
  int64_t bytes = bytes_of(type);
  for (int i = 0; i < std::ssize(shape); ++i) {
    if (shape[i] < 1) {
      throw BuildError(
          fmt::format("dimension {} of '{}' is {}; it must be at least 1", i + 1, name, shape[i]),
          BuildError::Part::operand, i);
    }
    if (shape[i] > limit / bytes) {
      throw InputError(fmt::format("'{}' is larger than the limit of {} GiB", name, limit >> 30));
    }
    bytes *= shape[i];
  }
}

// The finite values of `type`.
ValueRange finite_values(DType type) {
  if (is_float(type)) return {-format_of(type).largest, format_of(type).largest};
  return {static_cast<double>(range_of(type).low), static_cast<double>(range_of(type).high)};
}

}  // namespace

KernelBuilder::KernelBuilder(std::string_view name) {
  check_name(name);
  draft_.name = name;
}

void KernelBuilder::set_repeat(int64_t repeat) {
  if (repeat < 1 || repeat > kMaxRepeat) {
    throw InputError(fmt::format("repeat is {}; it must be from 1 to {}", repeat, kMaxRepeat));
  }
  draft_.repeat = repeat;
}

TensorId KernelBuilder::add_tensor(std::string_view name, TensorRole role, DType type,
                                   const std::vector<Length>& shape) {
  check_new_declaration(name);
  check_room(draft_.tensors.size(), kMaxTensors, "tensors");
  Tensor tensor{std::string(name), role, type, mapped(shape, &Length::most)};
  check_shape(name, role, type, tensor.shape);
  if (std::ranges::count(shape, -1, &Length::node) < std::ssize(shape))
    tensor.lengths = mapped(shape, &Length::node);
  return add_numbered(draft_.tensors, std::move(tensor));
}

void KernelBuilder::set_range(TensorId id, ValueRange range) {
  Tensor& input = draft_.tensors[id];
  if (input.role != TensorRole::in && input.role != TensorRole::inout) {
    throw InputError("a range describes test data, so only an in or inout tensor has one");
  }
  const ValueRange allowed = finite_values(input.type);
  for (const double end : {range.low, range.high}) {
    if (std::isnan(end) || end < allowed.low || end > allowed.high) {
      throw InputError(
          fmt::format("the range ends at {}, which is no finite {}", end, name_of(input.type)));
    }
    if (!is_float(input.type) && end != std::floor(end)) {
      throw InputError(fmt::format("the range ends at {}, but {} holds whole numbers", end,
                                   name_of(input.type)));
    }
  }
  if (range.low > range.high) {
    throw InputError(fmt::format("the range from {} to {} is empty", range.low, range.high));
  }
  input.range = range;
}

void KernelBuilder::set_constant(TensorId id) {
  if (tensor(id).role != TensorRole::in) throw InputError("only an in tensor can be constant");
  if (!tensor(id).lengths.empty())
    throw InputError("a constant tensor is the same on every call, so it has no run-time size");
  draft_.tensors[id].is_constant = true;
}

AxisId KernelBuilder::add_axis(std::string_view name, Length extent) {
  check_unused(name);
  check_room(draft_.axes.size(), kMaxAxes, "axes");
  if (extent.most < 1) {
    throw InputError(
        fmt::format("the extent of '{}' is {}; it must be at least 1", name, extent.most));
  }
  return add_numbered(draft_.axes, {std::string(name), extent.most, extent.node});
}

std::optional<TensorId> KernelBuilder::tensor_named(std::string_view name) const {
  const auto found = std::ranges::find(draft_.tensors, name, &Tensor::name);
  if (found == draft_.tensors.end()) return std::nullopt;
  return static_cast<TensorId>(found - draft_.tensors.begin());
}

void KernelBuilder::check_unused(std::string_view name) const {
  check_name(name);
  if (size_named(name)) throw InputError(fmt::format("'{}' already names a size", name));
  if (tensor_named(name)) throw InputError(fmt::format("'{}' already names a tensor", name));
}

void KernelBuilder::check_new_declaration(std::string_view name) const {
  check_unused(name);
  if (std::ranges::find(draft_.axes, name, &Axis::name) != draft_.axes.end()) {
    throw InputError(fmt::format("'{}' already names an axis", name));
  }
}

void KernelBuilder::check_rank(TensorId id, size_t indices) const {
  const size_t rank = tensor(id).shape.size();
  if (indices == rank) return;
  throw InputError(fmt::format("'{}' has rank {}, but is given {} {}", tensor(id).name, rank,
                               indices, indices == 1 ? "index" : "indices"));
}

void KernelBuilder::bind(const std::vector<AxisId>& axes) {
  for (const AxisId id : axes) {
    if (bound_axes_[id]) {
      throw InputError(fmt::format(
          "axis '{}' is bound twice; each statement and reduction needs axes of its own",
          draft_.axes[id].name));
    }
    bound_axes_.set(id);
  }
}

bool KernelBuilder::is_defined(TensorId id) const {
  return std::ranges::find(draft_.statements, id, &Statement::target) != draft_.statements.end();
}

void KernelBuilder::define(TensorId target, std::vector<AxisId> axes, NodeId value) {
  const Tensor& written = tensor(target);
  if (written.role == TensorRole::in) {
    throw InputError(fmt::format("'{}' is an input; declare it inout to write it", written.name));
  }
  if (is_defined(target)) {
    throw InputError(
        fmt::format("'{}' is written twice; one statement defines a whole tensor", written.name));
  }
  check_rank(target, axes.size());
  bind(axes);
  AxisSet unbound = nodes_.facts(value).free_axes;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axis& loop = draft_.axes[axes[i]];
    if (loop.extent != written.shape[i]) {
      throw InputError(fmt::format("axis '{}' has extent {}, but dimension {} of '{}' is {}",
                                   loop.name, loop.extent, i + 1, written.name, written.shape[i]));
    }
    unbound.reset(axes[i]);
  }
  for (AxisId id = 0; id < std::ssize(draft_.axes); ++id) {
    if (!unbound[id]) continue;
    throw InputError(fmt::format("axis '{}' is read where no statement or reduction binds it",
                                 draft_.axes[id].name));
  }
  enclose(nodes_.facts(value).loops, axes, draft_);

  Statement statement{target, std::move(axes), stored_as(value, written.type)};
  check_reads(statement);
  draft_.statements.push_back(std::move(statement));
}

void KernelBuilder::check_reads(const Statement& statement) const {
  const auto is_axis = [&](NodeId index, AxisId id) {
    return nodes_[index].op == Op::axis && nodes_[index].axes[0] == id;
  };
  for (const NodeId id : reachable_from(statement.value, nodes_.all())) {
    const Node& read = nodes_[id];
    if (read.op != Op::load) continue;
    const Tensor& source = tensor(read.tensor);
    const auto refuse = [&](std::string_view cause) {
      throw BuildError(fmt::format("'{}' {}", source.name, cause), BuildError::Part::node, id);
    };
    const bool has_input = source.role == TensorRole::in || source.role == TensorRole::inout;
    const auto indices = std::span(read.operands).first(source.shape.size());
    if (read.tensor != statement.target) {
      if (!has_input && !is_defined(read.tensor)) refuse("is read before its statement writes it");
    } else if (!has_input) {
      refuse("is read by its own statement; only an inout tensor may be");
    } else if (!std::ranges::equal(indices, statement.axes, is_axis)) {
      refuse("may be read by its own statement only at the element being written");
    }
  }
}

Kernel KernelBuilder::finish() const {
  bool has_output = false;
  for (TensorId id = 0; id < std::ssize(draft_.tensors); ++id) {
    const Tensor& declared = tensor(id);
    if (declared.role == TensorRole::in) continue;
    if (!is_defined(id)) {
      throw BuildError(fmt::format("no statement writes the {} tensor '{}'", name_of(declared.role),
                                   declared.name),
                       BuildError::Part::tensor, id);
    }
    has_output |= declared.role != TensorRole::tmp;
  }
  if (!has_output) throw InputError("the kernel has no out or inout tensor");
  Kernel kernel = in_canonical_order(draft_, nodes_.all());
  check_node_count(kernel.nodes.size());
  return kernel;
}

}  // namespace kerntune
