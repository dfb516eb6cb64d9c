// The runner's own GPU functions. They keep large tensors on the device while they are checked,
// empty its cache, and keep it busy while a timed run is queued.
#pragma once

#include <string_view>

namespace kerntune {

inline constexpr std::string_view kServiceHeadingForCuda = R"(
typedef unsigned long long kt_word;
#define KT_KERNEL extern "C" __global__
#define KT_GLOBAL
#define KT_BLOCK blockIdx.x
#define KT_BLOCKS gridDim.x
#define KT_THREAD threadIdx.x
#define KT_THREADS blockDim.x
)";

inline constexpr std::string_view kServiceHeadingForOpenCl = R"(
typedef ulong kt_word;
#define KT_KERNEL __kernel
#define KT_GLOBAL __global
#define KT_BLOCK get_group_id(0)
#define KT_BLOCKS get_num_groups(0)
#define KT_THREAD get_local_id(0)
#define KT_THREADS get_local_size(0)
)";

// Every parameter is a pointer or a 64-bit integer, and pointers come first.
inline constexpr std::string_view kServiceKernels = R"(
/* Each block takes one stretch of the range, and its threads take turns within it. */
#define KT_FOR_EACH(i, count)                                        \
  const kt_word stretch = (count / (KT_BLOCKS * KT_THREADS) + 1) * KT_THREADS; \
  const kt_word first = KT_BLOCK * stretch;                          \
  const kt_word end = first + stretch < count ? first + stretch : count; \
  for (kt_word i = first + KT_THREAD; i < end; i += KT_THREADS)

/* Gives each thread's digest of its words. A change to any one word changes it. */
KT_KERNEL void kt_digest(KT_GLOBAL const kt_word *words, KT_GLOBAL kt_word *digests,
                         kt_word count) {
  kt_word digest = 0;
  KT_FOR_EACH(i, count) digest = (digest ^ digest >> 29) * 0x9e3779b1u + words[i];
  digests[KT_BLOCK * KT_THREADS + KT_THREAD] = digest;
}

/* Sets `found` if an element's bits under `mask` are `wanted`. `lows` and `highs` have the lowest
   and the highest bit of each element of a word. */
KT_KERNEL void kt_find(KT_GLOBAL const kt_word *words, KT_GLOBAL kt_word *found, kt_word count,
                       kt_word mask, kt_word wanted, kt_word lows, kt_word highs) {
  kt_word borrows = 0;
  KT_FOR_EACH(i, count) {
    const kt_word difference = (words[i] & mask) ^ wanted;
    borrows |= (difference - lows) & ~difference;
  }
  if ((borrows & highs) != 0) *found = 1;
}

KT_KERNEL void kt_gather(KT_GLOBAL const unsigned char *tensor, KT_GLOBAL const kt_word *offsets,
                         KT_GLOBAL unsigned char *elements, kt_word count, kt_word size) {
  KT_FOR_EACH(i, count) {
    for (kt_word j = 0; j < size; ++j) elements[i * size + j] = tensor[offsets[i] * size + j];
  }
}

/* Takes a few cycles a step. The squares stay odd, so it touches no memory. */
KT_KERNEL void kt_delay(KT_GLOBAL kt_word *never, kt_word steps, kt_word odd) {
  unsigned value = (unsigned)odd;
  for (unsigned i = 0; i < (unsigned)steps; ++i) value = value * value + 2;
  if (value == 0) *never = 1;
}
)";

}  // namespace kerntune
