// The values of command-line options, from their text. Each function throws an InputError that
// names `option` and says what it takes.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kerntune::cli {

// A decimal integer in [low, high].
int64_t parse_integer(std::string_view option, std::string_view text, int64_t low, int64_t high);

// "500ms", "30s", "1.5m", "1h30m", or a bare number of seconds. From 1 ms to 30 days.
std::chrono::milliseconds parse_duration(std::string_view option, std::string_view text);

// One size and the values that `--set` gives it, in order and without repeats.
struct Sweep {
  std::string size;
  std::vector<int64_t> values;
  bool operator==(const Sweep&) const = default;
};

// From the arguments of every `--set`, each like "N=1,8".
std::vector<Sweep> parse_sweeps(const std::vector<std::string>& settings);

}  // namespace kerntune::cli
