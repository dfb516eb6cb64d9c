// A GPU's loads, stores and instructions.
#include <fmt/format.h>

#include "tuner/base/lists.h"
#include "tuner/render/c_writer.h"

namespace kerntune {

std::string CWriter::gpu_pointer(BufferId buffer, Expr index) {
  if (const int lanes = exprs_[index].lanes; lanes > 1)
    index = exprs_.add(index, exprs_.lane(lanes), -1);
  return address_of(buffer, index).pointer;
}

std::string CWriter::gpu_element(BufferId id, Expr index) {
  const Buffer& buffer = nest_.buffers[id];
  const int lanes = exprs_[index].lanes;
  if (buffer.memory == Memory::registers) {
    return fmt::format("{}[{}]", c_buffer_name(nest_, id), exprs_[index].integer);
  }
  if (lanes == 1) return fmt::format("*({})", gpu_pointer(id, index));
  const std::string type = prelude_.pointer(buffer, lanes);
  return fmt::format("*({})({})", type, gpu_pointer(id, index));
}

std::string CWriter::as_stored(const ExprNode& node) {
  if (node.kind == ExprKind::element) {
    return fmt::format(fmt::runtime(prelude_.dialect().vector_element), value(node.operands[0]),
                       node.integer);
  }
  std::string element = gpu_element(static_cast<BufferId>(node.integer), node.operands[0]);
  if (exprs_.is_true(node.operands[1])) return element;
  const std::string zero =
      node.lanes == 1 ? "0" : vector_of(stored_as(node.cast_to, node.lanes), {"0"});
  return fmt::format("{} ? {} : {}", value(node.operands[1]), element, zero);
}

std::string CWriter::vector_of(const CType& type, const std::vector<std::string>& elements) {
  return fmt::format(fmt::runtime(prelude_.dialect().vector_literal), prelude_.type(type),
                     fmt::join(elements, ", "));
}

// A value that was loaded in the same type is copied as it is, with no conversion there and back.
std::string CWriter::to_be_stored(Expr expr, DType type) {
  const ExprNode& node = exprs_[expr];
  if (node.kind == ExprKind::join) {
    const auto elements = mapped(node.operands, [&](Expr one) { return to_be_stored(one, type); });
    return vector_of(stored_as(type, node.lanes), elements);
  }
  if (is_loaded(node) && node.cast_to == type && type != DType::boolean) {
    return value_as(expr, stored_as(type));
  }
  return narrowed(value_as(expr, computed_as(type)), type, 1);
}

// The value is worked out before the test, so that the compiler may start all of a tile's loads
// early.
void CWriter::store_on_gpu(const Assign& store) {
  const Buffer& buffer = nest_.buffers[store.buffer];
  const bool is_sum =
      buffer.memory == Memory::registers && type_of(store.value) == stored_as(buffer.type);
  const std::string result = is_sum ? formula(store.value) : to_be_stored(store.value, buffer.type);
  const std::string element = gpu_element(store.buffer, store.index);
  const std::string test =
      exprs_.is_true(store.mask) ? "" : fmt::format("if ({}) ", value(store.mask));
  line(fmt::format("{}{} = {};", test, element, result));
  forget_reads_of(store.buffer);
}

void CWriter::write_instruction(const Instruction& instruction) {
  std::vector<std::string> arguments =
      mapped(instruction.places, [&](Place at) { return gpu_pointer(at.buffer, at.index); });
  if (instruction.mask) arguments.push_back(value(*instruction.mask));

  std::string function;
  switch (instruction.opcode) {
    case Opcode::prefetch: return line(fmt::format("__builtin_prefetch({}, 0, 2);", arguments[0]));
    case Opcode::leave: return line(fmt::format("if ({}) break;", arguments[0]));
    case Opcode::pack_halves:
      line(fmt::format("*({0}) = (int)((unsigned)*({1}) | (unsigned)*({1} + 1) << 16);",
                       arguments[0], arguments[1]));
      return forget_reads_of(instruction.places[0].buffer);
    case Opcode::barrier:
      if (!on_gpu()) return;
      for (BufferId id = 0; id < std::ssize(nest_.buffers); ++id) {
        if (nest_.buffers[id].memory == Memory::shared) forget_reads_of(id);
      }
      return line(std::string(instruction.count == 0 ? prelude_.dialect().barrier
                                                     : prelude_.dialect().global_barrier));
    case Opcode::commit_copies: function = prelude_.gpu_function("commit_copies"); break;
    case Opcode::copy_async:
    case Opcode::await_copies:
      function = fmt::format("{}<{}>", prelude_.gpu_function(name_of(instruction.opcode)),
                             instruction.count);
      break;
    case Opcode::load_matrices:
    case Opcode::load_transposed:
      function = fmt::format("{}<{}, {}>", prelude_.gpu_function("load_matrices"),
                             instruction.count, instruction.opcode == Opcode::load_transposed);
      break;
    case Opcode::multiply_matrices: function = prelude_.matrix_function(*instruction.unit); break;
  }
  line(fmt::format("{}({});", function, fmt::join(arguments, ", ")));
  if (!instruction.places.empty()) forget_reads_of(instruction.places[0].buffer);
}

}  // namespace kerntune
