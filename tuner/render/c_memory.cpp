// Loads and stores, and the conversions between stored and computed types.
#include <fmt/format.h>

#include <utility>

#include "tuner/render/c_writer.h"

namespace kerntune {

CWriter::Address CWriter::address_of(BufferId buffer, Expr index) {
  LinearForm shared = exprs_.form_of(index);
  std::erase_if(shared.terms, [&](const auto& term) { return exprs_[term.first].lanes > 1; });
  int64_t offset = std::exchange(shared.offset, 0);
  Expr base = exprs_.linear(shared);
  // Parts of a sum that wraps are not offsets in their own right.
  if (exprs_[index].range.is_whole()) {
    base = exprs_[index].lanes == 1 ? index : exprs_.integer(0);
    offset = 0;
  }
  const Expr per_lane = exprs_.add(exprs_.add(index, base, -1), exprs_.integer(offset), -1);
  std::string pointer = c_buffer_name(nest_, buffer);
  if (!exprs_.is_constant(base, 0)) pointer += " + " + value(base);
  if (offset != 0) pointer += " + " + value(exprs_.integer(offset));
  return {pointer, per_lane, exprs_[per_lane].kind == ExprKind::lane,
          !exprs_[per_lane].range.within(range_of(DType::i32))};
}

// The helpers exist for vectors only, so a scalar borrows the first lane of one.
std::string CWriter::half_conversion(std::string_view helper, const std::string& operand,
                                     const CType& from) {
  constexpr int kBorrowedLanes = 4;
  if (on_gpu()) return fmt::format("{}({})", prelude_.gpu_function(helper), operand);
  if (from.lanes > 1)
    return fmt::format("{}({})", prelude_.helper(helper, from.with("f32")), operand);
  return fmt::format("{}(({}){{{}}})[0]", prelude_.helper(helper, {"f32", kBorrowedLanes}),
                     prelude_.type({from.element, kBorrowedLanes}), operand);
}

std::string CWriter::widened(const std::string& stored, DType type, int lanes) {
  const CType from = stored_as(type, lanes);
  if (type == DType::f16 || type == DType::bf16) {
    return half_conversion(type == DType::f16 ? "from_f16" : "from_bf16", stored, from);
  }
  if (type == DType::boolean)
    return converted("(" + stored + ")", from, from.with("i32")) + " != 0";
  return type == compute_type(type) ? stored
                                    : converted("(" + stored + ")", from, computed_as(type, lanes));
}

std::string CWriter::narrowed(const std::string& computed, DType type, int lanes) {
  if (type == DType::f16 || type == DType::bf16) {
    return half_conversion(type == DType::f16 ? "to_f16" : "to_bf16", computed, {"f32", lanes});
  }
  if (type == compute_type(type) && type != DType::boolean) return computed;
  return converted(type == DType::boolean ? zero_or_one(computed, lanes) : computed,
                   computed_as(type, lanes), stored_as(type, lanes));
}

std::string CWriter::loaded(const ExprNode& node) {
  if (on_gpu()) return node.lanes > 1 ? as_stored(node) : widened(as_stored(node), node.cast_to, 1);
  const auto id = static_cast<BufferId>(node.integer);
  const Buffer& buffer = nest_.buffers[id];
  const Expr mask = node.operands[1];
  if (buffer.memory == Memory::registers) {
    return fmt::format("{}[{}]", c_buffer_name(nest_, id),
                       exprs_.form_of(node.operands[0]).offset / buffer.lanes);
  }
  const CType type = stored_as(buffer.type, node.lanes);
  const Address address = address_of(id, node.operands[0]);
  std::string stored;
  if (node.lanes == 1) {
    stored = fmt::format("*({})", address.pointer);
    if (!exprs_.is_true(mask)) stored = fmt::format("{} ? {} : 0", value(mask), stored);
  } else if (address.contiguous && exprs_.is_true(mask)) {
    stored = fmt::format("*(const {}u *)({})", prelude_.type(type), address.pointer);
  } else if (address.contiguous && exprs_[mask].lanes == 1) {
    stored = fmt::format("{}({}, {})", prelude_.helper("load_or_zero", type), address.pointer,
                         value(mask));
  } else if (address.contiguous) {
    const std::string lanes = value_as(mask, type.with("i32"));
    stored = fmt::format("{}({}, {})", prelude_.helper("load", type), address.pointer, lanes);
  } else {
    std::string helper = address.far ? "gather_far" : "gather";
    if (!address.far && type.element_bytes() == 4 && type.lanes >= 8) {
      helper += std::to_string(32 * type.lanes);
    }
    const std::string offsets = value_as(address.per_lane, type.with(address.far ? "i64" : "i32"));
    const std::string lanes = value_as(mask, type.with("i32"));
    stored = fmt::format("{}({}, {}, {})", prelude_.helper(helper, type), address.pointer, offsets,
                         lanes);
  }
  return widened(stored, buffer.type, node.lanes);
}

void CWriter::store(const Assign& store) {
  const Buffer& buffer = nest_.buffers[store.buffer];
  const bool branches = !exprs_.is_true(store.mask) && exprs_[store.mask].lanes == 1;
  if (branches) open(fmt::format("if ({})", value(store.mask)));
  const Expr mask = branches ? exprs_.boolean(true) : store.mask;
  const int lanes = exprs_[store.index].lanes;
  const CType type = stored_as(buffer.type, lanes);
  const CType computed = computed_as(buffer.type, lanes);

  if (buffer.memory == Memory::registers) {
    const std::string result =
        type_of(store.value) == computed ? formula(store.value) : value_as(store.value, computed);
    line(fmt::format("{}[{}] = {};", c_buffer_name(nest_, store.buffer),
                     exprs_.form_of(store.index).offset / buffer.lanes, result));
  } else {
    const std::string result = narrowed(value_as(store.value, computed), buffer.type, lanes);
    const Address address = address_of(store.buffer, store.index);
    const int bytes = lanes * type.element_bytes();
    if (lanes == 1) {
      line(fmt::format("*({}) = {};", address.pointer, result));
    } else if (address.contiguous && exprs_.is_true(mask) && buffer.streamed &&
               (bytes == 32 || bytes == 64)) {
      const std::string helper = prelude_.helper(fmt::format("stream{}", 8 * bytes), type);
      line(fmt::format("{}({}, {});", helper, address.pointer, result));
    } else if (address.contiguous && exprs_.is_true(mask)) {
      line(fmt::format("*({}u *)({}) = {};", prelude_.type(type), address.pointer, result));
    } else if (address.contiguous) {
      const std::string chosen = value_as(mask, type.with("i32"));
      line(fmt::format("{}({}, {}, {});", prelude_.helper("store", type), address.pointer, result,
                       chosen));
    } else {
      const std::string offsets =
          value_as(address.per_lane, type.with(address.far ? "i64" : "i32"));
      const std::string chosen = value_as(mask, type.with("i32"));
      line(fmt::format("{}({}, {}, {}, {});",
                       prelude_.helper(address.far ? "scatter_far" : "scatter", type),
                       address.pointer, offsets, result, chosen));
    }
  }
  if (branches) close();
  forget_reads_of(store.buffer);
}

}  // namespace kerntune
