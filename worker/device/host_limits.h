// What this process may use of the machine.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace kerntune {

// The cores in the affinity mask.
int allowed_cores();

// The tightest limits of the process's control group and its ancestors, in cgroup v2 or v1. `root`
// stands for the file system's root.
std::optional<int> cgroup_cores(const std::filesystem::path& root = "/");
std::optional<int64_t> cgroup_memory(const std::filesystem::path& root = "/");

// Bytes that could be allocated now without swapping.
int64_t available_memory();

}  // namespace kerntune
