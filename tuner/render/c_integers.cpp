// The prelude's functions for narrow integers.
#include <fmt/format.h>

#include "tuner/render/c_prelude.h"
#include "tuner/target/dot_unit.h"

namespace kerntune {
namespace {

// Asking is slow in a virtual machine.
constexpr std::string_view kFeatureTest = R"(static int kt_probe(void) {{
#ifdef {}
  {}
#endif
  return 0;
}}
static int kt_has_feature(void) {{
  static int known = -1;
  if (__atomic_load_n(&known, __ATOMIC_RELAXED) < 0) __atomic_store_n(&known, kt_probe(), __ATOMIC_RELAXED);
  return __atomic_load_n(&known, __ATOMIC_RELAXED);
}}
)";

std::string products_of(DType first) {
  const int bits = 8 * bytes_of(first);
  std::string sum;
  for (int left = 32 - bits; left >= 0; left -= bits) {
    sum += fmt::format(" + ($U)(({0})(($U)a << {1}) >> {2}) * ($U)(($V)(($U)b << {1}) >> {2})",
                       first == DType::u8 ? "$U" : "$V", left, 32 - bits);
  }
  return sum;
}

}  // namespace

// GCC 12 converts lane by lane if the size changes by more than a factor of two, and otherwise by
// halves.
std::string CPrelude::resize_integers(const CType& from, const CType& to) {
  std::string symbol = fmt::format("kt_{}x{}_to_{}", from.element, from.lanes, to.element);
  if (!defined_.insert(symbol).second) return symbol;
  const int small = std::min(from.element_bytes(), to.element_bytes());
  const int large = std::max(from.element_bytes(), to.element_bytes());
  const bool widens = small == from.element_bytes();
  std::string portable = "a";
  for (int bytes = from.element_bytes(); bytes != to.element_bytes();) {
    bytes = widens ? 2 * bytes : bytes / 2;
    const CType step = bytes == to.element_bytes() ? to : to.with(fmt::format("i{}", 8 * bytes));
    portable = fmt::format("__builtin_convertvector({}, {})", portable, type(step));
  }
  std::string native;
  if (widens && small * from.lanes >= 8 && large * from.lanes <= 64) {
    constexpr std::string_view kSuffixes = " bw d   q";
    native = fmt::format(
        "#if defined({}) && !defined(__clang__)\n  {} r;\n"
        "  __asm__(\"vpmov{}x{}{} %1, %0\" : \"=v\"(r) : \"vm\"(a));\n  return r;\n#endif\n",
        large * from.lanes == 64 ? "__AVX512F__" : "__AVX2__", type(to),
        from.element[0] == 'u' ? 'z' : 's', kSuffixes[small], kSuffixes[large]);
  }
  const std::string result = type(to);
  const std::string argument = type(from);
  text_ += fmt::format("KT_INLINE {} {}({} a) {{\n{}  return {};\n}}\n", result, symbol, argument,
                       native, portable);
  return symbol;
}

CPrelude::Dot CPrelude::dot(DType first, int lanes) {
  const CType own{"i32", lanes};
  const int bytes = lanes * own.element_bytes();
  const DotUnit* unit =
      bytes >= 16 && bytes <= target_.limits.vector_bytes ? dot_unit(target_, first) : nullptr;
  Dot dot{fmt::format("kt_dot_{}x{}", name_of(first), lanes),
          unit != nullptr && unit->feature != nullptr};
  if (!defined_.insert(dot.function).second) return dot;
  if (dot.needs_feature && defined_.insert("kt_has_feature").second)
    text_ += fmt::format(kFeatureTest, unit->macro, unit->feature->probe);
  // A call keeps the code small where it is only a fallback.
  std::string pattern = fmt::format(
      "{} $V $F_plain($V c, $V a, $V b) {{\n  return ($V)(($U)c{});\n}}\n"
      "KT_INLINE $V $F($V total, $V a, $V b{}) {{\n",
      dot.needs_feature ? "static __attribute__((noinline))" : "KT_INLINE", products_of(first),
      dot.needs_feature ? ", const int native" : "");
  if (unit != nullptr) {
    pattern += fmt::format(
        "#ifdef {}\n  $U c = ($U)total;\n  if ({}) {{\n    {}\n    return ($V)c;\n  }}\n#endif\n",
        unit->macro, dot.needs_feature ? "native" : "1", unit->code);
  }
  const std::string definition =
      expand(pattern + "  return $F_plain(total, a, b);\n}\n", dot.function, own);
  text_ += definition;
  return dot;
}

}  // namespace kerntune
