#include "worker/check/output_scan.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tuner/kernel/evaluate/value.h"

namespace kerntune {
namespace {

constexpr int64_t kChunk = 1024;  // Elements that are dismissed together.
constexpr int64_t kParts = 8;

uint64_t exponent_bits(DType type) {
  const uint64_t magnitude = ~uint64_t{0} >> (65 - 8 * bytes_of(type));
  return magnitude >> (format_of(type).digits - 1) << (format_of(type).digits - 1);
}

template <typename Word>
OutputScan scan_words(DType type, std::span<const std::byte> output) {
  Word poison;
  std::memset(&poison, static_cast<int>(poison_of(type)), sizeof poison);
  const Word mask = suspect_bits(type).mask;
  const Word suspect = suspect_bits(type).value;
  const auto word_at = [&](int64_t offset) {
    Word word;
    std::memcpy(&word, output.data() + offset * sizeof word, sizeof word);
    return word;
  };

  OutputScan scan;
  const int64_t elements = output.size() / sizeof(Word);
  int64_t next_report = 0;
  for (int64_t first = 0; first < elements; first += kChunk) {
    if (first + kChunk <= elements) {
      Word found = 0;
      for (int64_t i = 0; i < kChunk; ++i) found |= (word_at(first + i) & mask) == suspect;
      if (found == 0) continue;
    }
    for (int64_t offset = first; offset < std::min(first + kChunk, elements); ++offset) {
      const Word word = word_at(offset);
      if (word == poison) {
        scan.poisoned.resize(elements);
        scan.poisoned[offset] = true;
      }
      if (is_float(type) && (word & mask) == mask && offset >= next_report) {
        scan.non_finite.push_back(offset);
        next_report = offset + elements / kParts;
      }
    }
  }
  return scan;
}

struct Largest {
  double size = 0;
  int64_t offset = -1;

  void consider(double candidate, int64_t at) {
    if (candidate > size) *this = {candidate, at};
  }
};

inline void compare_element(bool floats, const Value& a, const Value& b, int64_t offset,
                            Largest& absolute, Largest& relative) {
  if (a.real == b.real && a.integer == b.integer) return;
  if (std::isnan(a.real) && std::isnan(b.real)) return;
  double apart = floats ? std::abs(a.real - b.real) : gap(a.integer, b.integer);
  if (std::isnan(apart)) apart = INFINITY;
  absolute.consider(apart, offset);
  relative.consider(apart / (std::abs(a.real) + std::abs(b.real) + gap(a.integer, 0) + 1e-300),
                    offset);
}

// Two right results often differ in many last bits, so this loop is worth its speed.
template <typename Word>
void compare_words(DType type, const std::byte* a, const std::byte* b, int64_t first, int64_t end,
                   Largest& absolute, Largest& relative) {
  const bool floats = is_float(type);
  const auto value_of = [type](const std::byte* element) {
    if constexpr (sizeof(Word) == sizeof(float)) {
      float real = 0;
      std::memcpy(&real, element, sizeof real);
      if (type == DType::f32) return Value::of_real(real);
    }
    return decode(type, element);
  };
  for (int64_t at = first; at < end; ++at) {
    const size_t byte = at * sizeof(Word);
    if (std::memcmp(a + byte, b + byte, sizeof(Word)) == 0) continue;
    compare_element(floats, value_of(a + byte), value_of(b + byte), at, absolute, relative);
  }
}

}  // namespace

void Observed::add(DType type, std::span<const std::byte> output, std::span<const int64_t> more) {
  const int size = bytes_of(type);
  for (const int64_t offset : more) {
    const auto element = output.subspan(offset * size, size);
    offsets.push_back(offset);
    elements.insert(elements.end(), element.begin(), element.end());
  }
}

std::byte poison_of(DType type) { return is_float(type) ? std::byte{0xff} : std::byte{0xa5}; }

SuspectBits suspect_bits(DType type) {
  // A float's poison is a NaN, so one test finds both kinds of element.
  const uint64_t mask =
      is_float(type) ? exponent_bits(type) : ~uint64_t{0} >> (64 - 8 * bytes_of(type));
  return {mask, static_cast<uint64_t>(poison_of(type)) * 0x0101010101010101 & mask};
}

OutputScan scan_output(DType type, std::span<const std::byte> output) {
  switch (bytes_of(type)) {
    case 1: return scan_words<uint8_t>(type, output);
    case 2: return scan_words<uint16_t>(type, output);
    case 4: return scan_words<uint32_t>(type, output);
    default: return scan_words<uint64_t>(type, output);
  }
}

std::vector<int64_t> largest_differences(DType type, std::span<const std::byte> a,
                                         std::span<const std::byte> b) {
  const int size = bytes_of(type);
  const int64_t elements = std::ssize(a) / size;
  const int64_t part_length = ceil_div(elements, kParts);
  const auto compare = size == 1   ? compare_words<uint8_t>
                       : size == 2 ? compare_words<uint16_t>
                       : size == 4 ? compare_words<uint32_t>
                                   : compare_words<uint64_t>;
  std::vector<int64_t> offsets;
  for (int64_t part = 0; part < elements; part += part_length) {
    const int64_t part_end = std::min(part + part_length, elements);
    Largest absolute;
    Largest relative;
    for (int64_t first = part; first < part_end; first += kChunk) {
      const int64_t end = std::min(first + kChunk, part_end);
      if (std::memcmp(&a[first * size], &b[first * size], (end - first) * size) == 0) continue;
      compare(type, a.data(), b.data(), first, end, absolute, relative);
    }
    if (absolute.offset >= 0) offsets.push_back(absolute.offset);
    if (relative.offset >= 0 && relative.offset != absolute.offset) {
      offsets.push_back(relative.offset);
    }
  }
  return offsets;
}

}  // namespace kerntune
