// Float arithmetic. An expression must give the same bits wherever it stands, so every operation
// rounds by itself, whatever the compiler's flags. Only a sum's product is fused.
#include <fmt/format.h>

#include "tuner/render/c_writer.h"

namespace kerntune {

// A CPU's compiler cannot know the zero, so it can neither fold the value nor fuse across it. A
// product fuses with the subtraction instead, which costs nothing. Unlike an `asm` barrier, this
// suits every width, and the compiler still moves it out of loops.
std::string CWriter::opaque(const std::string& value, const CType& type) {
  if (on_gpu()) return value;
  uses_opaque_zero_ = true;
  return fmt::format("{} - {}zero", value, type.element == "f64" ? "(double)" : "");
}

// OpenCL's heading turns fusing off.
std::string CWriter::rounded(Op op, const std::string& a, const std::string& b, const CType& type) {
  if (!prelude_.dialect().rounded.empty() && op != Op::div) {
    const std::string_view name = op == Op::add ? "add" : op == Op::sub ? "sub" : "mul";
    return fmt::format(fmt::runtime(prelude_.dialect().rounded), type.element == "f32" ? 'f' : 'd',
                       name, a, b);
  }
  const std::string plain = fmt::format("{} {} {}", a, name_of(op), b);
  // Compilers turn `a / 4` and `a + a` into products.
  const bool may_be_product = op == Op::mul || op == Op::div || (op == Op::add && a == b);
  return may_be_product ? opaque(plain, type) : plain;
}

std::string CWriter::accumulated(const std::string& total, Expr term, const CType& type) {
  const ExprNode& node = exprs_[term];
  if (node.kind != ExprKind::apply || node.op != Op::mul) {
    return fmt::format("{} + {}", total, value_as(term, type));
  }
  const std::string a = value_as(node.operands[0], type);
  const std::string b = value_as(node.operands[1], type);
  if (prelude_.dialect().fuses_products) return fmt::format("{} + {} * {}", total, a, b);
  return fmt::format("{}({}, {}, {})", prelude_.helper("multiply_add", type), a, b, total);
}

std::string CWriter::float_function(Op op, const std::vector<std::string>& operands,
                                    const CType& type) {
  const std::string& a = operands.front();
  const std::string& b = operands.back();
  const auto exact = [&](std::string_view name) {
    return fmt::format("{}({})", prelude_.math(name, 1, type), a);
  };
  // The compiler's own value of a function at a constant may differ from the library's.
  const auto inexact = [&](std::string_view name, const std::string& argument) {
    return fmt::format("{}({})", prelude_.math(name, 1, type), opaque(argument, type));
  };
  switch (op) {
    case Op::abs: return exact("fabs");
    case Op::floor:
    case Op::sqrt: return exact(name_of(op));
    case Op::round: return exact("rint");
    case Op::rsqrt: return "1 / " + exact("sqrt");
    case Op::sigmoid:
      return fmt::format("1 / ({})", rounded(Op::add, "1", inexact("exp", "-" + a), type));
    case Op::pow:
      return fmt::format("{}({}, {})", prelude_.math("pow", 2, type), opaque(a, type),
                         opaque(b, type));
    case Op::floor_div:
    case Op::mod:
      return fmt::format("{}({}, {})",
                         prelude_.any_width(op == Op::mod ? "float_mod" : "float_floor_div", type),
                         a, b);
    default: return inexact(name_of(op), a);
  }
}

}  // namespace kerntune
