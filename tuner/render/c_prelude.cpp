#include "tuner/render/c_prelude.h"

#include <fmt/format.h>

#include <bit>
#include <map>

#include "tuner/render/c_helpers.h"

namespace kerntune {
namespace {

std::string suffix_of(const CType& type) {
  return type.lanes == 1 ? type.element : fmt::format("{}x{}", type.element, type.lanes);
}

std::string scalar_name(const CType& type, const Dialect& dialect) {
  if (type.is_float()) return type.element == "f32" ? "float" : "double";
  const int width = std::countr_zero(static_cast<unsigned>(type.element_bytes()));
  return std::string(dialect.integers[2 * width + (type.element[0] == 'u' ? 1 : 0)]);
}

// "" is the type itself, "1" its scalar, "i" its signed integers, and anything else an element.
CType variation_of(const CType& type, std::string_view change) {
  if (change.empty()) return type;
  if (change == "1") return {type.element};
  return change == "i" ? type.as_signed() : type.with(std::string(change));
}

// glibc's vector maths for this type, if there is any, as the first branch of a function's body.
std::string libmvec_call(std::string_view name, int arguments, const CType& type,
                         const std::string& vector) {
  static const std::map<int, std::pair<char, std::string_view>> by_bytes{
      {16, {'b', "__SSE2__"}}, {32, {'d', "__AVX2__"}}, {64, {'e', "__AVX512F__"}}};
  static const std::map<std::string_view, int> glibc_minor{{"exp", 22},  {"log", 22},  {"pow", 22},
                                                           {"sin", 22},  {"cos", 22},  {"exp2", 35},
                                                           {"log2", 35}, {"tanh", 35}, {"erf", 35}};
  const auto isa = by_bytes.find(type.lanes * type.element_bytes());
  const auto since = glibc_minor.find(name);
  if (isa == by_bytes.end() || since == glibc_minor.end()) return "";
  return fmt::format(
      "#if defined(__x86_64__) && defined({0}) && __GLIBC_MINOR__ >= {1}\n"
      "  extern {2} {3}({2}{4});\n"
      "  return {3}(a{5});\n"
      "#endif\n",
      isa->second.second, since->second, vector,
      fmt::format("_ZGV{}N{}{}_{}{}", isa->second.first, type.lanes, std::string(arguments, 'v'),
                  name, type.element == "f32" ? "f" : ""),
      arguments == 2 ? ", " + vector : "", arguments == 2 ? ", b" : "");
}

}  // namespace

CType stored_as(DType type, int lanes) {
  if (type == DType::f16 || type == DType::bf16) return {"u16", lanes};
  return {std::string(name_of(type == DType::boolean ? DType::u8 : type)), lanes};
}

std::string CPrelude::type(const CType& type) {
  std::string scalar = scalar_name(type, dialect_);
  if (type.lanes == 1) return scalar;
  std::string name =
      fmt::format(fmt::runtime(dialect_.vector_name), scalar, type.lanes, type.element);
  if (defined_.insert(name).second) {
    text_ += fmt::format(fmt::runtime(dialect_.vector_definition), scalar, name,
                         type.lanes * type.element_bytes(), type.lanes);
  }
  return name;
}

std::string CPrelude::pointer(const Buffer& buffer, int lanes) {
  const std::string_view space =
      buffer.memory == Memory::shared ? dialect_.shared_space : dialect_.global_space;
  if (buffer.memory == Memory::view && !on_gpu_) {
    if (defined_.insert("kt_word").second)
      text_ +=
          "#ifdef __clang__\n#pragma clang diagnostic ignored \"-Walign-mismatch\"\n#endif\n"
          "typedef int32_t kt_word __attribute__((aligned(1), may_alias));\n";
    return "const kt_word *";
  }
  return fmt::format("{}{}{} *", space, buffer.read_only ? "const " : "",
                     type(stored_as(buffer.type, lanes)));
}

std::string CPrelude::gpu_function(std::string_view name) {
  std::string symbol = fmt::format("kt_{}", name);
  if (defined_.insert(symbol).second) text_ += dialect_.helper(name);
  return symbol;
}

std::string CPrelude::matrix_function(const MatrixUnit& unit) {
  std::string symbol = fmt::format("kt_mma_{}", unit.name);
  if (defined_.insert(symbol).second) text_ += matrix_helper(unit);
  return symbol;
}

std::string CPrelude::expand(std::string_view pattern, const std::string& symbol,
                             const CType& type) {
  std::string result;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] != '$') {
      result += pattern[at];
      continue;
    }
    switch (pattern[++at]) {
      case 'F': result += symbol; break;
      case 'V': result += this->type(type); break;
      case 'S': result += scalar_name(type, dialect_); break;
      case 'I': result += this->type(type.as_signed()); break;
      case 'U': result += this->type(type.as_unsigned()); break;
      case 'M': result += this->type(type.with("i32")); break;
      case 'N': result += std::to_string(type.lanes); break;
      case 'B': result += std::to_string(type.lanes * type.element_bytes() * 8); break;
      case 'W': result += this->type({"i32", type.lanes * type.element_bytes() / 4}); break;
      case 'X': result += this->type({"f32", type.lanes * type.element_bytes() / 4}); break;
      case '(': {
        const std::string_view name = pattern.substr(at + 1, pattern.find(')', at) - at - 1);
        result += math(name, 1, type);
        at += name.size() + 1;
        break;
      }
      case '<': {  // The conversion from that element to $U.
        const std::string_view from = pattern.substr(at + 1, pattern.find('>', at) - at - 1);
        const CType source = type.with(std::string(from));
        if (source.element_bytes() != type.element_bytes())
          result += resize_integers(source, type.as_unsigned());
        at += from.size() + 1;
        break;
      }
      case '[': {  // A scalar function of libm.
        const std::string_view name = pattern.substr(at + 1, pattern.find(']', at) - at - 1);
        result += math(name, 1, {type.element});
        at += name.size() + 1;
        break;
      }
      case 'L': result += from_library("pow", 2, type); break;
      case 'P': result += type.element_bytes() == 4 ? 's' : 'd'; break;
      case 'H':  // Whether an instruction converts that many f16.
        result += type.lanes == 16  ? "defined(__AVX512F__)"
                  : type.lanes == 8 ? "defined(__F16C__)"
                  : type.lanes == 4 ? "defined(__F16C__) && !defined(__clang__)"
                                    : "0";
        break;
      case 'Y': result += type.lanes * type.element_bytes() == 32 ? "256" : ""; break;
      default: {  // ${element} or ${helper.element}
        const std::string_view inside = pattern.substr(at + 1, pattern.find('}', at) - at - 1);
        const size_t dot = inside.find('.');
        const CType other = variation_of(type, inside.substr(dot + 1));
        result += dot == std::string_view::npos ? this->type(other)
                                                : helper(inside.substr(0, dot), other);
        at += inside.size() + 1;
      }
    }
  }
  return result;
}

std::string CPrelude::helper(std::string_view name, const CType& type) {
  std::string symbol = fmt::format("kt_{}_{}", name, suffix_of(type));
  if (defined_.insert(symbol).second) {
    // Expanding defines what the helper needs, which must come first.
    const std::string definition = expand(c_helper_pattern(name, type), symbol, type);
    text_ += "KT_INLINE " + definition;
  }
  return symbol;
}

std::string CPrelude::math(std::string_view name, int arguments, const CType& type) {
  std::string scalar =
      fmt::format(fmt::runtime(dialect_.math), name, type.element == "f32" ? "f" : "");
  if (on_gpu_) return scalar;
  if (name == "fabs" || name == "floor" || name == "rint" || name == "sqrt" || name == "fmod" ||
      name == "fma") {
    return type.lanes == 1 ? scalar : helper(name, type);
  }
  // A library's other functions differ in their last bits from width to width, so one serves all.
  const int widest = target_.limits.vector_bytes / type.element_bytes();
  if (type.lanes != widest) {
    return resized(name, arguments, type, {type.element, std::max(widest, type.lanes / 2)});
  }
  // A call would spill every vector register, which costs more than this function itself.
  const bool is_own = name == "exp" || name == "pow" || name == "tanh" || name == "erf";
  if (is_own && type.element == "f32") return helper(name, type);
  return from_library(name, arguments, type);
}

std::string CPrelude::from_library(std::string_view name, int arguments, const CType& type) {
  std::string symbol = fmt::format("kt_libm_{}_{}", name, suffix_of(type));
  if (!defined_.insert(symbol).second) return symbol;
  const std::string vector = this->type(type);
  text_ += fmt::format(
      "KT_INLINE {0} {1}({0} a{2}) {{\n{3}"
      "#pragma GCC unroll 16\n"
      "  for (int l = 0; l < {4}; ++l) a[l] = __builtin_{5}{6}(a[l]{7});\n"
      "  return a;\n"
      "}}\n",
      vector, symbol, arguments == 2 ? ", " + vector + " b" : "",
      libmvec_call(name, arguments, type, vector), type.lanes, name,
      type.element == "f32" ? "f" : "", arguments == 2 ? ", b[l]" : "");
  return symbol;
}

std::string CPrelude::resized(std::string_view name, int arguments, const CType& type,
                              const CType& other) {
  std::string symbol = fmt::format("kt_{}_{}", name, suffix_of(type));
  if (!defined_.insert(symbol).second) return symbol;
  const std::string function = math(name, arguments, other);
  const std::string own = this->type(type);
  const std::string theirs = this->type(other);
  const auto lanes_from = [&](int first, int count) {
    std::vector<int> lanes(count);
    for (int& lane : lanes) lane = first++ % type.lanes;
    return fmt::to_string(fmt::join(lanes, ", "));
  };
  const auto call = [&](int first) {
    const auto part = [&](char argument) {
      return type.lanes == 1 ? fmt::format("{} - ({}){{0}}", argument, theirs)
                             : fmt::format("__builtin_shufflevector({0}, {0}, {1})", argument,
                                           lanes_from(first, other.lanes));
    };
    return fmt::format("{}({}{})", function, part('a'), arguments == 2 ? ", " + part('b') : "");
  };
  text_ +=
      fmt::format("KT_INLINE {0} {1}({0} a{2}) {{\n  const {3} r = {4};\n  return {5};\n}}\n", own,
                  symbol, arguments == 2 ? ", " + own + " b" : "", theirs, call(0),
                  type.lanes == 1 ? "r[0]"
                                  : fmt::format("__builtin_shufflevector(r, {}, {})",
                                                type.lanes < other.lanes ? "r" : call(other.lanes),
                                                lanes_from(0, type.lanes)));
  return symbol;
}

}  // namespace kerntune
