// Passes over a whole output, at about the speed of memory. They find what sampling would miss.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "tuner/kernel/dtype.h"

namespace kerntune {

// Some elements of one output, as a candidate left them.
struct Observed {
  std::vector<int64_t> offsets;
  std::vector<std::byte> elements;

  void add(DType type, std::span<const std::byte> output, std::span<const int64_t> more);
  auto fields() { return std::tie(offsets, elements); }
};

// What an output is filled with before a run. For floats it makes a NaN.
std::byte poison_of(DType type);
// A result may equal the poison by chance, but not this one as well when the kernel is run again.
// As a float it is small, so that a kernel that adds to its output is seen to change it.
inline constexpr std::byte kSecondPoison{0x2b};

// An element whose bits under `mask` are `value` is the poison, an infinity or a NaN.
struct SuspectBits {
  uint64_t mask = 0;
  uint64_t value = 0;
};
SuspectBits suspect_bits(DType type);

struct OutputScan {
  std::vector<bool> poisoned;       // By element; empty if none holds the poison.
  std::vector<int64_t> non_finite;  // A few of the infinities and NaNs.
};

OutputScan scan_output(DType type, std::span<const std::byte> output);

// The few elements at which two outputs differ most: in each part of the tensor, the largest
// absolute and the largest relative difference.
std::vector<int64_t> largest_differences(DType type, std::span<const std::byte> a,
                                         std::span<const std::byte> b);

}  // namespace kerntune
