// Compares the whole output of a source kernel with what is expected of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "tuner/source/element.h"

namespace kerntune {

struct Mismatch {
  int64_t offset = 0;
  std::string description;  // "is 2 but should be 3 (within 0.001)".
};

// The median size of the elements that are neither 0 nor huge, rounded up to a power of two.
double typical_size(Element element, std::span<const std::byte> values);

// The first element that is too far off. A NaN matches a NaN. `typical` is that of `expected`.
std::optional<Mismatch> find_mismatch(Element element, std::span<const std::byte> output,
                                      std::span<const std::byte> expected,
                                      const Tolerance& tolerance, double typical);

}  // namespace kerntune
