// Naming and scopes.
#include "tuner/render/c_writer.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>

namespace kerntune {
namespace {

std::string literal(const ExprNode& node, bool on_gpu) {
  if (!is_float(node.type)) {
    if (node.integer == INT64_MIN) return "(-9223372036854775807 - 1)";
    if (node.integer == INT32_MIN) return "(-2147483647 - 1)";
    return node.integer < 0 ? fmt::format("({})", node.integer) : std::to_string(node.integer);
  }
  const bool single = node.type == DType::f32;
  const double size = std::abs(node.real());
  std::string digits =
      single ? fmt::format("{}", static_cast<float>(size)) : fmt::format("{}", size);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  if (single) digits += "f";
  if (std::isinf(size)) digits = single ? "__builtin_inff()" : "__builtin_inf()";
  if (std::isnan(size)) digits = single ? "__builtin_nanf(\"\")" : "__builtin_nan(\"\")";
  if (on_gpu && !std::isfinite(size)) {
    digits =
        fmt::format("{}KT_{}", single ? "" : "(double)", std::isinf(size) ? "INFINITY" : "NAN");
  }
  return std::signbit(node.real()) ? "(-" + digits + ")" : digits;
}

}  // namespace

std::string c_buffer_name(const LoopNest& nest, BufferId buffer) {
  const Memory memory = nest.buffers[buffer].memory;
  return fmt::format("{}{}",
                     memory == Memory::argument    ? 'a'
                     : memory == Memory::registers ? 'r'
                                                   : 's',
                     buffer);
}

void CWriter::line(const std::string& content) {
  text_.append(2 * scopes_.size(), ' ').append(content).append("\n");
}

std::string CWriter::text() const {
  constexpr std::string_view kOpaqueZero =
      "  /* Subtracting it rounds a product, which the compiler might fuse with a later sum. */\n"
      "  volatile float unknown_zero = 0;\n"
      "  const float zero = unknown_zero;\n";
  return fmt::format("{}{}", uses_opaque_zero_ ? kOpaqueZero : "", text_);
}

void CWriter::open(const std::string& heading) {
  line(heading.empty() ? "{" : heading + " {");
  scopes_.emplace_back();
}

void CWriter::close() {
  scopes_.pop_back();
  line("}");
}

std::string CWriter::declare_variable(Expr variable) {
  return variables_[variable] = fmt::format("i{}", ++names_);
}

void CWriter::define_variable(Expr variable, std::string_view source) {
  if (exprs_[variable].kind == ExprKind::constant) return;
  line(fmt::format("const {} {} = {};", prelude_.type(type_of(variable)),
                   declare_variable(variable), source));
}

// Booleans are 0 or 1 alone, and 0 or -1 in a lane. A CPU's vectors of indices, and all of a GPU's
// indices, take 32 bits if they can.
CType CWriter::type_of(Expr expr) const {
  const ExprNode& node = exprs_[expr];
  if (on_gpu() && node.lanes > 1) return stored_as(node.cast_to, node.lanes);
  const bool narrow = node.type == DType::i64 && (node.lanes > 1 || on_gpu()) &&
                      node.range.within(range_of(DType::i32));
  return stored_as(narrow || node.type == DType::boolean ? DType::i32 : node.type, node.lanes);
}

uint64_t CWriter::buffers_read_by(Expr expr) {
  if (const auto known = reads_.find(expr); known != reads_.end()) return known->second;
  const ExprNode& node = exprs_[expr];
  uint64_t bits = node.kind == ExprKind::load ? uint64_t{1} << node.integer % 64 : 0;
  for (Expr operand : node.operands) bits |= buffers_read_by(operand);
  return reads_[expr] = bits;
}

void CWriter::forget_reads_of(BufferId buffer) { written_at_[buffer % 64] = names_; }

std::string CWriter::named(const CType& type, const std::string& formula) {
  std::string name = fmt::format("v{}", ++names_);
  line(fmt::format("const {} {} = {};", prelude_.type(type), name, formula));
  return name;
}

std::string CWriter::value_as(Expr expr, const CType& type) {
  const ExprNode& node = exprs_[expr];
  const CType own = type_of(expr);
  if (type == own) {
    if (node.kind == ExprKind::constant) return literal(node, on_gpu());
    if (node.kind == ExprKind::variable) return variables_.at(expr);
    if (node.kind == ExprKind::load && nest_.buffers[node.integer].memory == Memory::registers &&
        (!on_gpu() || exprs_.is_true(node.operands[1]))) {
      return loaded(node);
    }
  }
  const uint64_t reads = buffers_read_by(expr);
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    const auto found = scope->find({expr, type});
    if (found == scope->end()) continue;
    bool fresh = true;
    for (uint64_t rest = reads; rest != 0; rest &= rest - 1) {
      fresh &= written_at_[std::countr_zero(rest)] < found->second.made_at;
    }
    if (fresh) return found->second.name;
  }
  std::string result;
  if (type == own) {
    result = formula(expr);
  } else if (on_gpu() && is_loaded(node) && type == stored_as(node.cast_to)) {
    result = as_stored(node);
  } else {
    const bool spreads_truth = node.type == DType::boolean && own.lanes < type.lanes;
    result = converted((spreads_truth ? "-" : "") + value(expr), own, type);
  }
  std::string name = named(type, result);
  scopes_.back().insert_or_assign({expr, type}, Named{name, names_});
  return name;
}

}  // namespace kerntune
