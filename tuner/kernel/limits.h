// What no kernel exceeds, however it arrives. docs/language.md states these to users. They may be
// raised, but never lowered.
#pragma once

#include <cstdint>

namespace kerntune {

inline constexpr int64_t kMaxFileBytes = int64_t{16} << 20;
inline constexpr int kMaxNameLength = 200;

// The longest chain of operands, so that passes may recurse. A flat sum of n terms is n deep.
inline constexpr int kMaxDepth = 600;
// Brackets and operators open at one point of a text. Any kernel can be written within this.
inline constexpr int kMaxNesting = 2 * kMaxDepth + 50;

// Per kernel.
inline constexpr int kMaxNodes = 1 << 16;
inline constexpr int kMaxSizes = 256;
inline constexpr int kMaxTensors = 256;  // Each statement writes another, so it bounds those too.
inline constexpr int kMaxAxes = 1024;
inline constexpr int64_t kMaxRepeat = 1'000'000'000;

// Of run-time sizes: their number, their values, the operations in a dimension or an extent that
// is made of them, and the parts that their ranges are tuned in.
inline constexpr int kMaxRunTimeSizes = 8;
inline constexpr int64_t kMaxRunTimeSize = (int64_t{1} << 31) - 1;
inline constexpr int kMaxSizeOperations = 200;
inline constexpr int kMaxParts = 256;

// Per tensor.
inline constexpr int kMaxRank = 16;
inline constexpr int64_t kMaxTensorBytes = int64_t{256} << 30;
// Fusion may spare a `tmp` from being stored whole.
inline constexpr int64_t kMaxTmpBytes = int64_t{256} << 40;

// The axes around any one expression: their number, and the product of their extents.
inline constexpr int kMaxNestedAxes = 32;
inline constexpr int64_t kMaxIterations = int64_t{1} << 50;

}  // namespace kerntune
