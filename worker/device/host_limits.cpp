#include "worker/device/host_limits.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <thread>
#include <vector>

namespace kerntune {
namespace {

namespace fs = std::filesystem;

// The folders of the process's group for `controller`, and of the groups above it.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  // A line is "id:controllers:path", where cgroup v2 names no controllers.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    const bool listed = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!listed && !controllers.empty()) continue;
    folders.push_back(root / "sys/fs/cgroup" / controllers);
    for (const fs::path& part : fs::path(path).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

// Empty for a missing file, and for "max" or -1, which mean no limit.
std::optional<int64_t> positive_number(const fs::path& file, int position = 0) {
  std::ifstream stream(file);
  int64_t number = 0;
  for (int i = 0; i <= position; ++i) stream >> number;
  return stream && number > 0 ? std::optional(number) : std::nullopt;
}

}  // namespace

int allowed_cores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return std::clamp<int>(std::thread::hardware_concurrency(), 1, CPU_SETSIZE);
}

std::optional<int> cgroup_cores(const fs::path& root) {
  std::optional<int> cores;
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    auto quota = positive_number(folder / "cpu.max");
    auto period = positive_number(folder / "cpu.max", 1);
    if (!quota) {
      quota = positive_number(folder / "cpu.cfs_quota_us");
      period = positive_number(folder / "cpu.cfs_period_us");
    }
    if (!quota || !period) continue;
    // Rounded down, since a thread beyond the quota gets the whole group throttled.
    const auto allowed = static_cast<int>(std::clamp<int64_t>(*quota / *period, 1, 1 << 20));
    cores = std::min(cores.value_or(allowed), allowed);
  }
  return cores;
}

std::optional<int64_t> cgroup_memory(const fs::path& root) {
  std::optional<int64_t> bytes;
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (const auto limit = positive_number(folder / file)) {
        bytes = std::min(bytes.value_or(*limit), *limit);
      }
    }
  }
  return bytes;
}

int64_t available_memory() {
  const int64_t limit = cgroup_memory().value_or(std::numeric_limits<int64_t>::max());
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word;) {
    int64_t kibibytes = 0;
    if (word == "MemAvailable:" && meminfo >> kibibytes) return std::min(limit, kibibytes << 10);
  }
  return limit;
}

}  // namespace kerntune
