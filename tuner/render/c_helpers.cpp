// Each helper has a portable body, so an emitted file builds with any flags. The x86 paths call
// builtins because including <immintrin.h> would triple a candidate's compile time.
#include "tuner/render/c_helpers.h"

#include <map>

namespace kerntune {
namespace {

struct Helper {
  std::string_view signature;
  std::string_view portable;
  std::string_view avx512 = {};  // For whole registers of 4- or 8-byte lanes.
  std::string_view avx2 = {};
};

constexpr std::string_view kFused = R"(
  __asm__("vfmadd231p$P %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
  return c;)";

constexpr std::string_view kGreater = R"(
  __asm__("vmaxp$P %2, %1, %0" : "=v"(b) : "v"(a), "v"(b));
  return b;)";
constexpr std::string_view kLesser = R"(
  __asm__("vminp$P %2, %1, %0" : "=v"(b) : "v"(a), "v"(b));
  return b;)";

const std::map<std::string_view, Helper>& helpers() {
  static const std::map<std::string_view, Helper> table{
      {"select", {"$V $F($M m, $V a, $V b)", R"(
  const $I k = ($I)$<i32>(m);
  return ($V)((k & ($I)a) | (~k & ($I)b));)"}},
      {"load",
       {"$V $F(const $S *p, $M m)", R"(
  $V r = {0};
#pragma GCC unroll 16
  for (int l = 0; l < $N; ++l) if (m[l]) r[l] = p[l];
  return r;)",
        R"(
  return ($V)__builtin_ia32_loadups$B_mask((const float *)p, ($X){0},
      __builtin_ia32_cvtd2mask$B(($W)$<i32>(m)));)",
        R"(
  return ($V)__builtin_ia32_maskloadps$Y((const $X *)p, ($W)$<i32>(m));)"}},
      // A masked load is very slow where its lanes are off and their page is not mapped, as in the
      // padding above an image.
      {"load_or_zero", {"$V $F(const $S *p, int m)", R"(
  static const $V zero = {0};
  const $S *zeros = (const $S *)&zero;
  __asm__("" : "+r"(zeros));
  return *(const $Vu *)(m ? p : zeros);)"}},
      {"store",
       {"void $F($S *p, $V v, $M m)", R"(
#pragma GCC unroll 16
  for (int l = 0; l < $N; ++l) if (m[l]) p[l] = v[l];)",
        // GCC 12 would merge the store with taking half of a wider vector. That instruction faults
        // on lanes that are masked off.
        R"(
  __asm__("" : "+v"(v));
  __builtin_ia32_storeups$B_mask((void *)p, ($X)v,
      __builtin_ia32_cvtd2mask$B(($W)$<i32>(m)));)",
        R"(
  __builtin_ia32_maskstoreps$Y(($X *)p, ($W)$<i32>(m), ($X)v);)"}},
      {"stream512", {"void $F($S *p, $V v)", R"(
#if defined(__AVX512F__)
  if ((uintptr_t)p % 64 == 0) __asm__("vmovntps %1, %0" : "=m"(*($Vu *)p) : "v"(v)); else
#endif
  *($Vu *)p = v;)"}},
      {"stream256", {"void $F($S *p, $V v)", R"(
#if defined(__AVX__)
  if ((uintptr_t)p % 32 == 0) __asm__("vmovntps %1, %0" : "=m"(*($Vu *)p) : "x"(v)); else
#endif
  *($Vu *)p = v;)"}},
      {"gather", {"$V $F(const $S *p, $M i, $M m)", R"(
  $V r = {0};
  for (int l = 0; l < $N; ++l) if (m[l]) r[l] = p[i[l]];
  return r;)"}},
      {"gather512", {"$V $F(const $S *p, $M i, $M m)", R"(
#if defined(__AVX512DQ__)
  return ($V)__builtin_ia32_gathersiv16sf(($X){0}, (const float *)p, i, __builtin_ia32_cvtd2mask512(m), 4);
#else
  return ($V)${gather.f32}((const float *)p, i, m);
#endif)"}},
      {"gather256", {"$V $F(const $S *p, $M i, $M m)", R"(
#if defined(__AVX2__) && defined(__clang__)
  return ($V)__builtin_ia32_gatherd_ps256(($X){0}, (const float *)p, i, ($X)m, 4);
#elif defined(__AVX2__)
  return ($V)__builtin_ia32_gathersiv8sf(($X){0}, (const float *)p, i, ($X)m, 4);
#else
  return ($V)${gather.f32}((const float *)p, i, m);
#endif)"}},
      {"gather_far", {"$V $F(const $S *p, ${i64} i, $M m)", R"(
  $V r = {0};
  for (int l = 0; l < $N; ++l) if (m[l]) r[l] = p[i[l]];
  return r;)"}},
      {"scatter", {"void $F($S *p, $M i, $V v, $M m)", R"(
  for (int l = 0; l < $N; ++l) if (m[l]) p[i[l]] = v[l];)"}},
      {"scatter_far", {"void $F($S *p, ${i64} i, $V v, $M m)", R"(
  for (int l = 0; l < $N; ++l) if (m[l]) p[i[l]] = v[l];)"}},

      {"floor_div", {"$V $F($V a, $V b)", R"(
  if (b == 0 || b == -1) return ($V)(($U)a * ($U)b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));)"}},
      {"mod", {"$V $F($V a, $V b)", R"(
  if (b == 0 || b == -1) return 0;
  return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);)"}},
      {"float_mod", {"$V $F($V a, $V b)", R"(
  const $V r = $(fmod)(a, b);
  return r != 0 && (r < 0) != (b < 0) ? r + b : r;)"}},
      // As in Python. The quotient alone decides only if it is several ulps from any integer.
      {"float_floor_div", {"$V $F($V a, $V b)", R"(
  const $V q = a / b, below = $(floor)(q);
  if (b == 0 || $(fabs)(q - below - 0.5f) < 0.5f - $(fabs)(q) * 0x1p-21f) return below;
  const $V r = $(fmod)(a, b), n = (a - r) / b - (r != 0 && (r < 0) != (b < 0));
  const $V whole = $(floor)(n);
  return n == 0 ? 0 * q : n - whole > 0.5f ? whole + 1 : whole;)"}},
      {"multiply_add", {"$V $F($V a, $V b, $V c)", R"(
#pragma OPENCL FP_CONTRACT ON
  return a * b + c;)"}},
      // These give an f32 that rounds to 16 bits as the argument would: they cut bits off, and set
      // the last one that is left if any of those was set.
      {"cut_float", {"float $F(double a)", R"(
  const $U low = (($U)1 << 40) - 1;
  union { double real; $U bits; } x = {a};
  x.bits = (x.bits | ((x.bits & low) + low)) & ~low;
  return (float)x.real;)"}},
      {"cut_integer", {"float $F($V a)", R"(
  const ${u64} bits = (${u64})a, size = a < 0 ? 0 - bits : bits;
  const ${u64} low = ((${u64})1 << (size >> 52 ? 42 : size >> 38 ? 28 : size >> 24 ? 14 : 0)) - 1;
  return (float)(${i64})((bits | ((bits & low) + low)) & ~low);)"}},
      {"saturate", {"${i64} $F($V a, ${i64} low, ${i64} high)", R"(
  return a != a ? 0 : a <= ($V)low ? low : a >= ($V)high ? high : (${i64})a;)"}},
      // The ends of a range are powers of two or just below one, so a float at or past one is
      // clamped.
      {"saturate_i32", {"$M $F($V a, int32_t low, int32_t high)", R"(
  const $I above = a >= ($S)high, below = a <= ($S)low, inside = (a == a) & ~above & ~below;
  return __builtin_convertvector(($V)(($I)a & inside), $M) |
         (__builtin_convertvector(above, $M) & high) | (__builtin_convertvector(below, $M) & low);)"}},
      {"saturate_i64", {"${i64} $F($V a, int64_t low, int64_t high)", R"(
  const $I above = a >= ($S)high, below = a <= ($S)low, inside = (a == a) & ~above & ~below;
  return __builtin_convertvector(($V)(($I)a & inside), ${i64}) |
         (__builtin_convertvector(above, ${i64}) & high) |
         (__builtin_convertvector(below, ${i64}) & low);)"}},
      {"to_bits", {"$I $F($V a)", R"(
  union { $V real; $I bits; } x;
  x.real = a;
  return x.bits;)"}},
      {"from_bits", {"$V $F($I a)", R"(
  union { $V real; $I bits; } x;
  x.bits = a;
  return x.real;)"}},

      // Adding 1.5 * 2^52 leaves a quotient's nearest integer in the low bits. The rest then shows
      // whether that is above it.
      {"floor_div_lanes", {"$V $F($V a, $V b)", R"(
  if (sizeof(a[0]) == 8 && !${all.}(((($U)a + ($S)(1LL << 50)) | (($U)b + ($S)(1LL << 50))) >> (sizeof(a[0]) * 8 - 13) == 0)) {
    for (int l = 0; l < $N; ++l) a[l] = ${floor_div.1}(a[l], b[l]);
    return a;
  }
  const ${f64} q = __builtin_convertvector(a, ${f64}) / __builtin_convertvector(b | ((b == 0) & 1), ${f64});
  const $V near = __builtin_convertvector((${i64})(q + 0x1.8p52) - 0x4338000000000000, $V);
  const $V rest = ($V)(($U)a - ($U)near * ($U)b);
  return ($V)(($U)near + ($U)((rest != 0) & ((rest ^ b) < 0))) & (b != 0);)"}},
      {"mod_lanes", {"$V $F($V a, $V b)", R"(
  return ($V)(($U)a - ($U)${floor_div_lanes.}(a, b) * ($U)b) & (b != 0);)"}},
      {"cut_float_lanes", {"${f32} $F($V a)", R"(
  const uint64_t low = ((uint64_t)1 << 40) - 1;
  return __builtin_convertvector(($V)((($U)a | ((($U)a & low) + low)) & ~low), ${f32});)"}},
      {"cut_integer_lanes", {"${f32} $F($V a)", R"(
  const $U sign = ($U)(a < 0), size = (($U)a ^ sign) - sign;
  const $U low = (($U)(size >> 24 != 0) >> 50) | (($U)(size >> 38 != 0) >> 36) | (($U)(size >> 52 != 0) >> 22);
  return __builtin_convertvector(($V)((($U)a | ((($U)a & low) + low)) & ~low), ${f32});)"}},
      {"all",
       {"int $F($I m)", R"(
  $S all = -1;
#pragma GCC unroll 16
  for (int l = 0; l < $N; ++l) all &= m[l];
  return all != 0;)",
        R"(
  return __builtin_ia32_cvtd2mask$B(($W)~m) == 0;)",
        R"(
  return __builtin_ia32_movmskps$Y(($X)~m) == 0;)"}},
      // These give `b` if either is NaN, as x86 does. So in the next two, `a` needs its own test.
      {"greater",
       {"$V $F($V a, $V b)", R"(
  const $I k = a > b;
  return ($V)((k & ($I)a) | (~k & ($I)b));)",
        kGreater, kGreater}},
      {"lesser",
       {"$V $F($V a, $V b)", R"(
  const $I k = a < b;
  return ($V)((k & ($I)a) | (~k & ($I)b));)",
        kLesser, kLesser}},
      {"maximum",
       {"$V $F($V a, $V b)", R"(
  const $I k = (a > b) | (a != a);
  return ($V)((k & ($I)a) | (~k & ($I)b));)",
        R"(
  unsigned short k;
  __asm__("vcmpordp$P %1, %1, %0" : "=Yk"(k) : "v"(a));
  __asm__("vmaxp$P %1, %0, %0%{%2%}" : "+v"(a) : "v"(b), "Yk"(k));
  return a;)",
        R"(
  return ($V)(($I)${greater.}(a, b) | (a != a));)"}},
      {"minimum",
       {"$V $F($V a, $V b)", R"(
  const $I k = (a < b) | (a != a);
  return ($V)((k & ($I)a) | (~k & ($I)b));)",
        R"(
  unsigned short k;
  __asm__("vcmpordp$P %1, %1, %0" : "=Yk"(k) : "v"(a));
  __asm__("vminp$P %1, %0, %0%{%2%}" : "+v"(a) : "v"(b), "Yk"(k));
  return a;)",
        R"(
  return ($V)(($I)${lesser.}(a, b) | (a != a));)"}},
      {"fabs", {"$V $F($V a)", R"(
  return ($V)(($U)a << 1 >> 1);)"}},
      // Clang 14 would leave these loops scalar for a whole AVX-512 register.
      {"sqrt",
       {"$V $F($V a)", R"(
  $V r;
#pragma omp simd
  for (int l = 0; l < $N; ++l) r[l] = $[sqrt](a[l]);
  return r;)",
        R"(
  __asm__("vsqrtp$P %1, %0" : "=v"(a) : "v"(a));
  return a;)",
        R"(
  __asm__("vsqrtp$P %1, %0" : "=v"(a) : "v"(a));
  return a;)"}},
      {"floor",
       {"$V $F($V a)", R"(
  $V r;
#pragma omp simd
  for (int l = 0; l < $N; ++l) r[l] = $[floor](a[l]);
  return r;)",
        R"(
  __asm__("vrndscalep$P %2, %1, %0" : "=v"(a) : "v"(a), "i"(9));
  return a;)",
        R"(
  __asm__("vroundp$P %2, %1, %0" : "=v"(a) : "v"(a), "i"(9));
  return a;)"}},
      {"rint",
       {"$V $F($V a)", R"(
  $V r;
#pragma omp simd
  for (int l = 0; l < $N; ++l) r[l] = $[rint](a[l]);
  return r;)",
        R"(
  __asm__("vrndscalep$P %2, %1, %0" : "=v"(a) : "v"(a), "i"(8));
  return a;)",
        R"(
  __asm__("vroundp$P %2, %1, %0" : "=v"(a) : "v"(a), "i"(8));
  return a;)"}},
      {"fused",
       {"$V $F($V a, $V b, $V c)", R"(
  $V r;
#pragma omp simd
  for (int l = 0; l < $N; ++l) r[l] = $[fma](a[l], b[l], c[l]);
  return r;)",
        kFused, kFused}},
      // A small quotient's floor is right or one too high, and a fused product gives the exact
      // rest.
      {"float_mod_lanes", {"$V $F($V a, $V b)", R"(
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  const $V q = $(floor)(a / b), r = ${fused.}(-q, b, a);
  if (${all.i}(($(fabs)(q) < 0x1p22f) & (r == r))) {
    const $I is_zero = r == 0, is_past = (r < 0) ^ (b < 0);
    return ($V)((is_zero & ($I)(a * 0)) | (~is_zero & is_past & ($I)(r + b)) | (~is_zero & ~is_past & ($I)r));
  }
#endif
  for (int l = 0; l < $N; ++l) a[l] = ${float_mod.1}(a[l], b[l]);
  return a;)"}},
      {"float_floor_div_lanes", {"$V $F($V a, $V b)", R"(
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
  const $V q = $(floor)(a / b), r = ${fused.}(-q, b, a);
  if (${all.i}(($(fabs)(q) < 0x1p21f) & (r == r))) {
    const $I is_past = (r != 0) & ((r < 0) ^ (b < 0));
    return ($V)((is_past & ($I)(q - 1)) | (~is_past & ($I)q));
  }
#endif
  for (int l = 0; l < $N; ++l) a[l] = ${float_floor_div.1}(a[l], b[l]);
  return a;)"}},

      // e^a is 2^n e^r, where n is the nearest integer to a / ln 2. The polynomial is a
      // least-squares fit.
      {"exp_rest", {"$V $F($V a, $V n)", R"(
  const $V r = a - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f;
  return 1 + r * (1 + r * (0.49999142f + r * (0.16666888f + r * (0.04189888f + r * 0.008333836f))));)"}},
      // Adding 1.5 * 2^23 leaves n in the low bits, and 2^n has two factors so that each is normal.
      // The x86 maximum and minimum pass on a NaN in their second operand.
      {"exp",
       {"$V $F($V a)", R"(
  const $I n = ($I)(($U)(a * 1.442695f + 0x1.8p23f) - 0x4b400000);
  const $U half = ($U)(n >> 1);
  const $V zero = {0}, rest = ${exp_rest.f32}(a, __builtin_convertvector(n, $V));
  const $V e = rest * ($V)((half + 127) << 23) * ($V)((($U)n - half + 127) << 23);
  return ${select.f32}(a < -104, zero, ${select.f32}(a > 89, zero + __builtin_inff(), e));)",
        R"(
  $V n, e;
  __asm__("vmaxps %0, %1, %0" : "+v"(a) : "v"(-200 - ($V){0}));
  __asm__("vminps %0, %1, %0" : "+v"(a) : "v"(200 - ($V){0}));
  __asm__("vrndscaleps %2, %1, %0" : "=v"(n) : "v"(a * 1.442695f), "i"(8));
  __asm__("vscalefps %2, %1, %0" : "=v"(e) : "v"(${exp_rest.f32}(a, n)), "v"(n));
  return e;)"}},

      // 1 - e^a for a from -80 to 0, without cancellation. Both polynomials here are minimax fits.
      {"one_minus_exp", {"$V $F($V a)", R"(
  const $V shifted = a * 1.442695f + 0x1.8000fep23f, n = shifted - 0x1.8000fep23f;
  const $V r = a - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f, power = ($V)(($U)shifted << 23);
  const $V p = 0.49999997f + r * (0.16666546f + r * (0.041667443f + r * (0.008366254f + r * 0.0013869846f)));
  return (1 - power) - power * (r + r * r * p);)"}},
      {"tanh", {"$V $F($V a)", R"(
  const $V t = ${one_minus_exp.}(-2 * ${lesser.}(10 - ($V){0}, $(fabs)(a)));
  return ($V)(($U)(t / (2 - t)) | (($U)a & 0x80000000));)"}},
      // The polynomial is ln(erfc(x)) / x.
      {"erf", {"$V $F($V a)", R"(
  const $V x = ${lesser.}(4 - ($V){0}, $(fabs)(a));
  $V p = -0.0003092205f + x * (-0.001161454f + x * (0.00034351376f + x * -3.481962e-05f));
  p = -1.1283792f + x * (-0.63661516f + x * (-0.10282924f + x * (0.019379932f + x * p)));
  return ($V)(($U)${one_minus_exp.}(x * p) | (($U)a & 0x80000000));)"}},

      // a is 2^e (1 + r), with 1 + r within a factor of sqrt(2) from 1. The polynomial interpolates
      // log2(1 + r) / r at Chebyshev's points. Other lanes than those of a positive normal `a` and
      // a finite `b` take the library's result.
      {"pow", {"$V $F($V a, $V b)", R"(
  const $I e = ($I)(($U)a - 0x3f3504f3) >> 23;
  const ${f64} r = __builtin_convertvector(($V)(($U)a - (($U)e << 23)) - 1, ${f64});
  const ${f64} r2 = r * r, r4 = r2 * r2;
  ${f64} p = (-0.08433535537304 * r + 0.1534531102968) * r2 + (-0.1572266052093 * r + 0.1593129715572);
  p = p * r4 + ((-0.1790512156234 * r + 0.2060716522904) * r2 + (-0.2405027992785 * r + 0.2885414555389));
  p = p * r4 + ((-0.3606728453257 * r + 0.480898311082) * r2 + (-0.7213475248947 * r + 1.442695040958));
  const ${f64} t = (p * r + __builtin_convertvector(e, ${f64})) * __builtin_convertvector(b, ${f64});
  const $V rough = __builtin_convertvector(t, $V), whole = $(rint)(rough), zero = {0};
  const $V rest = __builtin_convertvector((t - __builtin_convertvector(whole, ${f64})) * 0.6931471805599453, $V);
  const $U n = ($U)(whole + 0x1.8p23f) - 0x4b400000, half = ($U)(($I)n >> 1);
  $V y = ${exp_rest.}(rest, zero) * ($V)((half + 127) << 23) * ($V)((n - half + 127) << 23);
  y = ${select.}(rough < -160, zero, ${select.}(rough > 160, zero + __builtin_inff(), y));
  const $I is_usual = (($U)a - 0x00800000 < 0x7f000000) & (b - b == 0);
  return ${all.i}(is_usual) ? y : ${select.}(is_usual, y, $L(a, b));)"}},

      {"from_bf16", {"$V $F(${u16} h)", R"(
  return ($V)($<u16>(h) << 16);)"}},
      {"to_bf16", {"${u16} $F($V a)", R"(
  const $U bits = ($U)a, rounded = bits + 0x7fff + (bits >> 16 & 1);
  return __builtin_convertvector(${select.u32}(a != a, bits | 0x400000, rounded) >> 16, ${u16});)"}},
      // A subnormal half is its integer significand times 2^-24.
      {"from_f16", {"$V $F(${u16} h)", R"(
#if $H
  $V a;
  __asm__("vcvtph2ps %1, %0" : "=v"(a) : "v"(h));
  return a;
#endif
  const $I bits = ($I)$<u16>(h), size = bits & 0x7fff;
  const $I normal = (size << 13) + (112 << 23) + ((size >= 0x7c00) & (112 << 23));
  const $I tiny = ($I)(__builtin_convertvector(size, $V) * 0x1p-24f);
  return ($V)(($U)${select.i32}(size < 0x400, tiny, normal) | ($U)(bits & 0x8000) << 16);)"}},
      // The last place of 0.5 is 2^-24, so adding it rounds to a subnormal half's significand.
      {"to_f16", {"${u16} $F($V a)", R"(
#if $H
  ${u16} half;
  __asm__("vcvtps2ph %2, %1, %0" : "=v"(half) : "v"(a), "i"(0));
  return half;
#endif
  const $U size = ($U)a & 0x7fffffff;
  const $U normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  const $U tiny = ($U)(($V)size + 0.5f) - (126 << 23);
  const $U special = 0x7c00 | (($U)(a != a) & 0x200);
  const $U finite = ${select.u32}(($I)size < 113 << 23, tiny, normal);
  const $U h = ${select.u32}(($I)size < 143 << 23, finite, special);
  return __builtin_convertvector(h | (($U)a >> 16 & 0x8000), ${u16});)"}},
  };
  return table;
}

}  // namespace

std::string c_helper_pattern(std::string_view name, const CType& type) {
  const Helper& helper = helpers().at(name);
  const int bytes = type.lanes * type.element_bytes();
  std::string body;
  if (!helper.avx512.empty() && type.element_bytes() >= 4 && bytes >= 16 && bytes <= 64) {
    body += "\n#if defined(__AVX512VL__) && defined(__AVX512DQ__)" + std::string(helper.avx512);
    if (bytes < 64 && !helper.avx2.empty())
      body += "\n#elif defined(__AVX2__)" + std::string(helper.avx2);
    body += "\n#else" + std::string(helper.portable) + "\n#endif";
  } else {
    body = helper.portable;
  }
  return std::string(helper.signature) + " {" + body + "\n}\n";
}

}  // namespace kerntune
