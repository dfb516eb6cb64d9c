#include "client/cli/arguments/values.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "tuner/base/error.h"
#include "tuner/base/text.h"

namespace kerntune::cli {
namespace {

struct Unit {
  std::string_view name;
  double milliseconds;
};

// A name comes before those that it starts with.
constexpr std::array<Unit, 7> kUnits{{{"us", 1e-3},
                                      {"ms", 1},
                                      {"min", 60e3},
                                      {"s", 1e3},
                                      {"m", 60e3},
                                      {"h", 3600e3},
                                      {"d", 86400e3}}};

// Empty unless all of `text` is one number.
template <typename Number>
std::optional<Number> whole_text_as(std::string_view text) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<double> milliseconds_in(std::string_view text) {
  double total = 0;
  bool first = true;
  do {
    double count = 0;
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), count, std::chars_format::fixed);
    if (error != std::errc() || !std::isfinite(count) || count < 0) return std::nullopt;
    text = trimmed(text.substr(end - text.data()));
    if (text.empty() && first) return count * 1e3;
    const auto* unit =
        std::ranges::find_if(kUnits, [&](const Unit& u) { return text.starts_with(u.name); });
    if (unit == kUnits.end()) return std::nullopt;
    total += count * unit->milliseconds;
    text = trimmed(text.substr(unit->name.size()));
    first = false;
  } while (!text.empty());
  return total;
}

Sweep parse_sweep(std::string_view setting) {
  const size_t equals = setting.find('=');
  Sweep sweep{.size = std::string(trimmed(setting.substr(0, equals)))};
  if (equals == std::string_view::npos || sweep.size.empty()) {
    throw InputError(
        fmt::format("--set takes a size and its values, such as N=8 or N=1,8, not '{}'", setting));
  }
  if (setting.find('=', equals + 1) != std::string_view::npos) {
    throw InputError(fmt::format(
        "--set {}: give each size its own option, such as --set M=8 --set N=1,8", setting));
  }
  if (setting.find("range(") != std::string_view::npos)
    throw InputError(
        fmt::format("--set {}: a range is declared only in the kernel's file", setting));
  for (size_t start = equals + 1; start <= setting.size();) {
    const size_t comma = std::min(setting.find(',', start), setting.size());
    // Whether a value suits a size is for the kernel to say: padding may be 0, an offset negative.
    const int64_t value =
        parse_integer("--set " + sweep.size, setting.substr(start, comma - start),
                      std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
    if (std::ranges::find(sweep.values, value) == sweep.values.end()) sweep.values.push_back(value);
    start = comma + 1;
  }
  return sweep;
}

}  // namespace

int64_t parse_integer(std::string_view option, std::string_view text, int64_t low, int64_t high) {
  const std::optional<int64_t> value = whole_text_as<int64_t>(trimmed(text));
  if (value && low <= *value && *value <= high) return *value;
  const bool any = low == std::numeric_limits<int64_t>::min();
  throw InputError(fmt::format("{} takes a whole number{}, not '{}'", option,
                               any ? " of 64 bits" : fmt::format(" from {} to {}", low, high),
                               text));
}

std::chrono::milliseconds parse_duration(std::string_view option, std::string_view text,
                                         std::chrono::days longest) {
  const std::optional<double> milliseconds = milliseconds_in(trimmed(text));
  if (!milliseconds) {
    throw InputError(
        fmt::format("{} takes a duration such as 500ms, 30s, 2m or 1h, not '{}'", option, text));
  }
  if (*milliseconds < 1 || *milliseconds > std::chrono::milliseconds(longest).count()) {
    throw InputError(fmt::format("{} takes a duration from 1ms to {}d, not '{}'", option,
                                 longest.count(), text));
  }
  return std::chrono::milliseconds(std::llround(*milliseconds));
}

double parse_milliseconds(std::string_view option, std::string_view text) {
  const std::string_view time = trimmed(text);
  const double milliseconds = milliseconds_in(time).value_or(0);
  // A bare 8 could be meant as the table's milliseconds, and seconds would let everything pass.
  if (milliseconds > 0 && std::isalpha(static_cast<unsigned char>(time.back())) != 0)
    return milliseconds;
  throw InputError(
      fmt::format("{} takes a time with its unit, such as 50us or 8ms, not '{}'", option, text));
}

double parse_ratio(std::string_view option, std::string_view text) {
  std::string_view digits = trimmed(text);
  if (digits.ends_with('x')) digits.remove_suffix(1);
  const double ratio = whole_text_as<double>(digits).value_or(0);
  if (std::isfinite(ratio) && ratio > 0) return ratio;
  throw InputError(fmt::format("{} takes a factor such as 1.15, not '{}'", option, text));
}

int64_t parse_bytes(std::string_view option, std::string_view text, int64_t low, int64_t high) {
  const std::string_view size = trimmed(text);
  int64_t count = 0;
  const auto [end, error] = std::from_chars(size.data(), size.data() + size.size(), count);
  std::string unit(trimmed(size.substr(end - size.data())));
  for (char& c : unit) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  int shift = 0;
  for (const std::string prefix : {"", "K", "M", "G"}) {
    const bool matches =
        unit == prefix || unit == prefix + "B" || (shift > 0 && unit == prefix + "IB");
    if (matches && error == std::errc() && count > 0 && count <= high >> shift &&
        count << shift >= low) {
      return count << shift;
    }
    shift += 10;
  }
  throw InputError(fmt::format("{} takes a size from {}K to {}M, not '{}'", option, low >> 10,
                               high >> 20, text));
}

CacheMode parse_cache_mode(std::string_view option, std::string_view text) {
  if (text == "warm" || text == "cold") return text == "warm" ? CacheMode::warm : CacheMode::cold;
  throw InputError(fmt::format("{} takes warm or cold, not '{}'", option, text));
}

void check_address(std::string_view option, std::string_view address) {
  if (address.starts_with("unix:") || address.starts_with("unix-abstract:")) return;
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos || colon == 0 ||
      address.find('/') != std::string_view::npos) {
    throw InputError(fmt::format("{} takes HOST:PORT or unix:PATH, not '{}'", option, address));
  }
  parse_integer(fmt::format("the port of {}", option), address.substr(colon + 1), 1, 65535);
}

std::vector<Sweep> parse_sweeps(const std::vector<std::string>& settings) {
  std::vector<Sweep> sweeps;
  for (const std::string& setting : settings) {
    Sweep sweep = parse_sweep(setting);
    if (std::ranges::find(sweeps, sweep.size, &Sweep::size) != sweeps.end()) {
      throw InputError(
          fmt::format("--set gives {0} twice; list its values once: --set {0}=1,8", sweep.size));
    }
    sweeps.push_back(std::move(sweep));
  }
  return sweeps;
}

}  // namespace kerntune::cli
