#include "tuner/target/dot_unit.h"

#include <algorithm>
#include <array>

namespace kerntune {
namespace {

constexpr CpuFeature kVnni512{kAvx512Vnni, R"(unsigned a = 7, b, c = 0, d;
  __asm__("cpuid" : "+a"(a), "=b"(b), "+c"(c), "=d"(d));
  return c >> 11 & 1;)"};
constexpr CpuFeature kVnni256{kAvxVnni, R"(unsigned a = 7, b, c = 1, d;
  __asm__("cpuid" : "+a"(a), "=b"(b), "+c"(c), "=d"(d));
  return a >> 4 & 1;)"};
constexpr CpuFeature kDotProd{kNeonDot, R"(extern unsigned long getauxval(unsigned long);
  return getauxval(16 /* AT_HWCAP */) >> 20 & 1;)"};

// vpmaddubsw would take bytes too, but it saturates.
constexpr std::string_view kPairs =
    R"(__asm__("vpmaddwd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); c += ($U)a;)";

// As a number, because Clang 14 does not let inline assembly turn the extension on.
constexpr std::string_view kSdot =
    R"(__asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n\t"
            ".set .Lkt_v\\n, \\n\n\t.endr\n\t"
            ".inst 0x4e809400 | (.Lkt_%2 << 16) | (.Lkt_%1 << 5) | .Lkt_%0 /* sdot */"
            : "+w"(c) : "w"(a), "w"(b));)";

constexpr std::array<DotUnit, 8> kDotUnits{{
    {"avx512", DType::u8, &kVnni512, "__AVX512VL__",
     R"(__asm__("vpdpbusd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));)"},
    {"avx512", DType::i16, &kVnni512, "__AVX512VL__",
     R"(__asm__("vpdpwssd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));)"},
    {"avx512", DType::i16, nullptr, "__AVX512BW__", kPairs},
    {"avx2", DType::u8, &kVnni256, "__AVX2__",
     R"(__asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));)"},
    {"avx2", DType::i16, &kVnni256, "__AVX2__",
     R"(__asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));)"},
    {"avx2", DType::i16, nullptr, "__AVX2__", kPairs},
    {"sse2", DType::i16, nullptr, "__SSE2__",
     R"(__asm__("pmaddwd %1, %0" : "+x"(a) : "x"(b)); c += ($U)a;)"},
    {"neon", DType::i8, &kDotProd, "__aarch64__", kSdot},
}};

}  // namespace

const DotUnit* dot_unit(const Target& target, DType first) {
  const auto* found = std::ranges::find_if(kDotUnits, [&](const DotUnit& unit) {
    return unit.isa == target.isa && unit.first == first &&
           (unit.feature == nullptr || (target.limits.features & unit.feature->bit) != 0);
  });
  return found == kDotUnits.end() ? nullptr : found;
}

}  // namespace kerntune
