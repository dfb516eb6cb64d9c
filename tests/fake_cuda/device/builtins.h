// What CUDA text may use without declaring it, for the host compiler. The fake NVRTC puts this
// before the text. It includes no standard header, which would cost most of a compile's time.
#pragma once

#include "interface.h"

#define __global__ __attribute__((noinline))
#define __device__
#define __constant__
#define __host__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// Other threads write through the same pointers while this one waits at a barrier.
#define __restrict__

// The dynamic array becomes a pointer that the driver aims at guarded memory. No local variable can
// be weak, so a static shared array fails to compile rather than turning private.
#define __shared__ __attribute__((weak))
#define kt_shared (*kt_double_shared)

extern "C" {
kt_double::Module kt_double_module{__CUDA_ARCH__ / 10};
__shared__ __align__(16) unsigned char (*kt_double_shared)[];
}

#define threadIdx (kt_double_module.thread)
#define blockIdx (kt_double_module.block)
#define blockDim (kt_double_module.block_size)
#define gridDim (kt_double_module.grid_size)
#define KT_DOUBLE_RUN kt_double_module.instructions->
#define KT_DOUBLE_LINE int line = __builtin_LINE()

using size_t = decltype(sizeof 0);
constexpr int warpSize = 32;

#define KT_DOUBLE_VECTORS(name, T)        \
  struct alignas(2 * sizeof(T)) name##2 { \
    T x, y;                               \
  };                                      \
  struct alignas(4 * sizeof(T)) name##4 { \
    T x, y, z, w;                         \
  };                                      \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
KT_DOUBLE_VECTORS(float, float)
KT_DOUBLE_VECTORS(int, int)
KT_DOUBLE_VECTORS(uint, unsigned)

// Arithmetic.

#define KT_DOUBLE_UNARY(name)      \
  extern "C" double name(double);  \
  extern "C" float name##f(float); \
  inline float name(float a) { return name##f(a); }
#define KT_DOUBLE_BINARY(name)            \
  extern "C" double name(double, double); \
  extern "C" float name##f(float, float); \
  inline float name(float a, float b) { return name##f(a, b); }
KT_DOUBLE_UNARY(fabs)
KT_DOUBLE_UNARY(floor)
KT_DOUBLE_UNARY(ceil)
KT_DOUBLE_UNARY(trunc)
KT_DOUBLE_UNARY(rint)
KT_DOUBLE_UNARY(sqrt)
KT_DOUBLE_UNARY(exp)
KT_DOUBLE_UNARY(exp2)
KT_DOUBLE_UNARY(expm1)
KT_DOUBLE_UNARY(log)
KT_DOUBLE_UNARY(log2)
KT_DOUBLE_UNARY(log1p)
KT_DOUBLE_UNARY(sin)
KT_DOUBLE_UNARY(cos)
KT_DOUBLE_UNARY(tanh)
KT_DOUBLE_UNARY(erf)
KT_DOUBLE_BINARY(pow)
KT_DOUBLE_BINARY(fmod)
KT_DOUBLE_BINARY(fmin)
KT_DOUBLE_BINARY(fmax)
KT_DOUBLE_BINARY(copysign)
extern "C" double fma(double, double, double);
extern "C" float fmaf(float, float, float);
extern "C" int abs(int);
extern "C" long long llabs(long long);
// The host's compiler is not asked to fuse anything.
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dsub_rn(double a, double b) { return a - b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline double rsqrt(double a) { return 1 / sqrt(a); }
inline float rsqrtf(float a) { return 1 / sqrtf(a); }
inline bool isnan(double a) { return __builtin_isnan(a); }
inline bool isinf(double a) { return __builtin_isinf(a); }
inline bool isfinite(double a) { return __builtin_isfinite(a); }

inline float __int_as_float(int a) { return __builtin_bit_cast(float, a); }
inline float __uint_as_float(unsigned a) { return __builtin_bit_cast(float, a); }
inline int __float_as_int(float a) { return __builtin_bit_cast(int, a); }
inline unsigned __float_as_uint(float a) { return __builtin_bit_cast(unsigned, a); }
inline double __longlong_as_double(long long a) { return __builtin_bit_cast(double, a); }
inline long long __double_as_longlong(double a) { return __builtin_bit_cast(long long, a); }

// No thread is interrupted, so a plain update is atomic.
#define KT_DOUBLE_ATOMIC(name, T, result) \
  inline T name(T* at, T value) {         \
    const T old = *at;                    \
    *at = result;                         \
    return old;                           \
  }
#define KT_DOUBLE_INTEGER(T)                       \
  inline T min(T a, T b) { return a < b ? a : b; } \
  inline T max(T a, T b) { return a < b ? b : a; } \
  KT_DOUBLE_ATOMIC(atomicMin, T, min(old, value))  \
  KT_DOUBLE_ATOMIC(atomicMax, T, max(old, value))  \
  KT_DOUBLE_ATOMIC(atomicOr, T, old | value)
KT_DOUBLE_INTEGER(int)
KT_DOUBLE_INTEGER(unsigned)
KT_DOUBLE_INTEGER(long long)
KT_DOUBLE_INTEGER(unsigned long long)
KT_DOUBLE_ATOMIC(atomicAdd, int, old + value)
KT_DOUBLE_ATOMIC(atomicAdd, unsigned, old + value)
KT_DOUBLE_ATOMIC(atomicAdd, unsigned long long, old + value)
KT_DOUBLE_ATOMIC(atomicAdd, float, old + value)
KT_DOUBLE_ATOMIC(atomicAdd, double, old + value)

// Control, and exchange between threads.

inline void __trap() { KT_DOUBLE_RUN trap(); }
inline long long clock64() { return KT_DOUBLE_RUN nanoseconds(); }
inline void __syncthreads(KT_DOUBLE_LINE) { KT_DOUBLE_RUN barrier(line); }
inline void __syncwarp(unsigned mask = ~0U, KT_DOUBLE_LINE) {
  KT_DOUBLE_RUN shuffle(mask, 0, kt_double_module.lane, line);
}

// Tells a caller's `width`, which is not supported, from the line.
struct KtDoubleLine {
  explicit constexpr KtDoubleLine(int line) : number(line) {}
  int number;
};

template <class T>
T __shfl_sync(unsigned mask, T value, int lane,
              KtDoubleLine line = KtDoubleLine(__builtin_LINE())) {
  static_assert(sizeof(T) <= 8 && __is_class(T) == false, "only numbers can be shuffled");
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = KT_DOUBLE_RUN shuffle(mask, bits, lane & 31, line.number);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance,
                  KtDoubleLine line = KtDoubleLine(__builtin_LINE())) {
  return __shfl_sync(mask, value, kt_double_module.lane ^ distance, line);
}

// The helpers that generated text defines in PTX for a real compiler, for the architectures that
// have the instructions.

inline float kt_from_f16(unsigned short half) { return KT_DOUBLE_RUN from_f16(half); }
inline unsigned short kt_to_f16(float value) { return KT_DOUBLE_RUN to_f16(value); }

inline unsigned short kt_to_bf16(float value) {
  const unsigned bits = __float_as_uint(value);
  return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
// As max.NaN and min.NaN, for which -0 is less than 0.
inline float kt_max(float a, float b) {
  if (isnan(a) || isnan(b)) return __int_as_float(0x7fffffff);
  return a > b || (a == b && __builtin_signbit(b)) ? a : b;
}
inline float kt_min(float a, float b) { return -kt_max(-a, -b); }

template <int count, bool transposed>
void kt_load_matrices(int* registers, const void* row, KT_DOUBLE_LINE) {
  static_assert(count == 2 || count == 4);
  KT_DOUBLE_RUN load_matrices(registers, row, count, transposed, line);
}

#if __CUDA_ARCH__ >= 800
template <int bytes>
void kt_copy_async(void* to, const void* from, bool valid) {
  static_assert(bytes == 4 || bytes == 8 || bytes == 16);
  KT_DOUBLE_RUN copy_async(to, from, bytes, valid);
}
inline void kt_commit_copies() { KT_DOUBLE_RUN commit_copies(); }
template <int pending>
void kt_await_copies() {
  KT_DOUBLE_RUN await_copies(pending);
}

inline void kt_mma_f16(float* c, const int* a, const int* b, KT_DOUBLE_LINE) {
  KT_DOUBLE_RUN multiply_matrices(kt_double::MatrixInput::f16, c, a, b, line);
}
inline void kt_mma_bf16(float* c, const int* a, const int* b, KT_DOUBLE_LINE) {
  KT_DOUBLE_RUN multiply_matrices(kt_double::MatrixInput::bf16, c, a, b, line);
}
inline void kt_mma_tf32(float* c, const float* a, const float* b, KT_DOUBLE_LINE) {
  KT_DOUBLE_RUN multiply_matrices(kt_double::MatrixInput::tf32, c, a, b, line);
}
#define KT_DOUBLE_BYTES(name, a_is_signed, b_is_signed)                           \
  inline void kt_mma_##name(int* c, const int* a, const int* b, KT_DOUBLE_LINE) { \
    KT_DOUBLE_RUN multiply_bytes(a_is_signed, b_is_signed, c, a, b, line);        \
  }
KT_DOUBLE_BYTES(s8_s8, true, true)
KT_DOUBLE_BYTES(s8_u8, true, false)
KT_DOUBLE_BYTES(u8_s8, false, true)
KT_DOUBLE_BYTES(u8_u8, false, false)
#endif

// The fake NVRTC follows each kernel with a call of describe().
namespace kt_double {
// An exported static member of a template would keep the module from ever being unloaded.
namespace {

template <unsigned... positions>
struct Positions {};
template <unsigned count, unsigned... positions>
struct CountTo : CountTo<count - 1, count - 1, positions...> {};
template <unsigned... positions>
struct CountTo<0, positions...> {
  using Type = Positions<positions...>;
};

template <auto kernel, class... Parameters>
struct Caller {
  template <unsigned... positions>
  static void unpack(const void* const* arguments, Positions<positions...>) {
    kernel(*static_cast<const Parameters*>(arguments[positions])...);
  }
  static void call(const void* const* arguments) {
    unpack(arguments, typename CountTo<sizeof...(Parameters)>::Type{});
  }
  static constexpr unsigned kBytes[] = {sizeof(Parameters)..., 0};
};

template <auto kernel, class... Parameters>
constexpr Kernel describe(void (*)(Parameters...), int max_threads, int /*min_blocks*/ = 0) {
  using Call = Caller<kernel, Parameters...>;
  return {Call::call, Call::kBytes, max_threads};
}

}  // namespace
}  // namespace kt_double
