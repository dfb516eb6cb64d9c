// The values of command-line options, from their text. Each function throws an InputError that
// names `option` and says what it takes.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/target/target.h"

namespace kerntune::cli {

inline constexpr int64_t kMostThreads = 1024;

// A decimal integer in [low, high].
int64_t parse_integer(std::string_view option, std::string_view text, int64_t low, int64_t high);

// "500ms", "30s", "1.5m", "1h30m", or a bare number of seconds. From 1 ms to `longest`.
std::chrono::milliseconds parse_duration(std::string_view option, std::string_view text,
                                         std::chrono::days longest = std::chrono::days(30));

inline double seconds_in(std::chrono::duration<double> time) { return time.count(); }

// The time of a kernel, which may be as short as "50us". It needs its unit.
double parse_milliseconds(std::string_view option, std::string_view text);

// A factor above zero, such as "1.15".
double parse_ratio(std::string_view option, std::string_view text);

// "65536", "64K", "16MiB", "1GB". Each unit is 1024 of the last.
int64_t parse_bytes(std::string_view option, std::string_view text, int64_t low, int64_t high);

CacheMode parse_cache_mode(std::string_view option, std::string_view text);

// Throws unless it is HOST:PORT or unix:PATH.
void check_address(std::string_view option, std::string_view address);

// One size and the values that `--set` gives it, in order and without repeats.
struct Sweep {
  std::string size;
  std::vector<int64_t> values;
  bool operator==(const Sweep&) const = default;
};

// From the arguments of every `--set`, each like "N=1,8".
std::vector<Sweep> parse_sweeps(const std::vector<std::string>& settings);

}  // namespace kerntune::cli
