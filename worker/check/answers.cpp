#include "worker/check/answers.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "tuner/kernel/evaluate/value.h"

namespace kerntune {
namespace {

constexpr int kMostExponent = 1100;
// Programs write such values for "none" or "unreached".
constexpr double kMarkers = 1e30;

template <typename Stored, typename Number>
auto reader_of() {
  return [](const std::byte* at) {
    Stored value;
    std::memcpy(&value, at, sizeof value);
    return static_cast<Number>(value);
  };
}

// Calls `use` with a function that reads one element exactly.
template <typename Use>
auto with_reader(Element element, const Use& use) {
  if (element.type == DType::f32) return use(reader_of<float, double>());
  if (element.type == DType::f64) return use(reader_of<double, double>());
  if (is_float(element.type)) {
    return use([element](const std::byte* at) { return decode(element.type, at).real; });
  }
  return use([element](const std::byte* at) -> long double {
    uint64_t bits = 0;
    std::memcpy(&bits, at, element.bytes);
    const int spare = 64 - 8 * element.bytes;
    if (!element.is_signed) return bits;
    return static_cast<int64_t>(bits << spare) >> spare;
  });
}

std::string shown(Element element, long double number) {
  if (!is_float(element.type)) return fmt::format("{:.0f}", number);
  if (element.type == DType::f64) return fmt::to_string(static_cast<double>(number));
  return fmt::to_string(static_cast<float>(number));
}

}  // namespace

double typical_size(Element element, std::span<const std::byte> values) {
  return with_reader(element, [&](const auto& read) {
    std::vector<int64_t> counts(2 * kMostExponent);  // By exponent.
    for (size_t at = 0; at < values.size(); at += element.bytes) {
      const double size = std::abs(read(&values[at]));
      if (size > 0 && size < kMarkers) ++counts[std::ilogb(size) + kMostExponent];
    }
    std::partial_sum(counts.begin(), counts.end(), counts.begin());
    if (counts.back() == 0) return 0.0;
    const auto median = std::ranges::lower_bound(counts, (counts.back() + 1) / 2) - counts.begin();
    return std::ldexp(2.0, static_cast<int>(median) - kMostExponent);
  });
}

std::optional<Mismatch> find_mismatch(Element element, std::span<const std::byte> output,
                                      std::span<const std::byte> expected,
                                      const Tolerance& tolerance, double typical) {
  if (std::memcmp(output.data(), expected.data(), output.size()) == 0) return std::nullopt;
  return with_reader(element, [&](const auto& read) -> std::optional<Mismatch> {
    double left = tolerance.absolute + tolerance.of_typical * typical;
    for (size_t at = 0; at < output.size(); at += element.bytes) {
      const auto found = read(&output[at]);
      const auto wanted = read(&expected[at]);
      if (found == wanted || (std::isnan(found) && std::isnan(wanted))) continue;
      const double gap = std::abs(found - wanted);
      const double allowed = left + tolerance.relative * std::abs(wanted);
      if (gap <= allowed && std::isfinite(gap)) {
        if (tolerance.is_total) left -= gap;
        continue;
      }
      std::string text =
          fmt::format("is {} but should be {}", shown(element, found), shown(element, wanted));
      if (tolerance.is_total) {
        text += fmt::format(", which takes the sum of differences past {:.3g}", tolerance.absolute);
      } else if (allowed > 0) {
        text += fmt::format(" (within {:.3g})", allowed);
      }
      return Mismatch{static_cast<int64_t>(at) / element.bytes, text};
    }
    return std::nullopt;
  });
}

}  // namespace kerntune
