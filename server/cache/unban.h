#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

namespace kerntune {

struct UnbanOptions {
  std::optional<std::set<std::string>> kernel_keys{};  // All, if not given.
  std::string device{};                                // A selector, as for `--device`.
};

struct UnbanReport {
  int64_t schedules = 0;  // That may be tried and win again.
  int64_t winners = 0;    // That are served again.
  bool operator==(const UnbanReport&) const = default;
};

// Lifts the bans on schedules that crashed, did not compile or failed a check. A deposed winner
// gets its title back if it is faster than its successor. All or nothing. Throws Error.
UnbanReport lift_bans(const std::string& db_path, const UnbanOptions& options);

}  // namespace kerntune
