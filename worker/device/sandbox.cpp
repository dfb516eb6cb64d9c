#include "worker/device/sandbox.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "worker/device/c_compiler.h"
#include "worker/device/host_limits.h"
#include "worker/device/runner_channel.h"
#include "worker/gpu/dynamic_library.h"

namespace kerntune {
namespace {

namespace fs = std::filesystem;

constexpr int kTasks = 512;
constexpr int kTasksPerCore = 4;
constexpr int64_t kBytesPerCore = 64 << 20;  // For threads' stacks and heaps.
constexpr Seconds kTrialPatience{30};

constexpr std::string_view kSystemPaths =
    "/usr:/lib:/lib32:/lib64:/bin:/sbin:/sys:/etc/ld.so.cache:/etc/alternatives:/etc/OpenCL:"
    "/etc/localtime:/opt/cuda:/opt/nvidia:/opt/rocm:/opt/intel:/dev/urandom:/dev/random:/dev/zero:/"
    "proc/self:"
    "/proc/cpuinfo:/proc/meminfo:/proc/stat:/proc/sys:/proc/driver:/proc/devices:/proc/modules:"
    "/proc/filesystems";
// The variables that it gets, and whose paths it may read.
constexpr std::array kPathVariables{
    "LD_LIBRARY_PATH", "KERNTUNE_SOURCE_PATHS", "KERNTUNE_CUDA_DRIVER",
    "KERNTUNE_OPENCL", "OCL_ICD_VENDORS",       "OCL_ICD_FILENAMES",
    "CPATH",           "LIBRARY_PATH"};
// The starts of the other variables that it gets.
constexpr std::array<std::string_view, 11> kPassedVariables{
    "PATH=", "CUDA_", "OMP_", "GOMP_", "KMP_", "POCL_", "OCL_", "ROCR_", "GPU_", "ASAN_", "TSAN_"};

std::vector<std::string> paths_in(std::string_view list) {
  std::istringstream stream{std::string(list)};
  std::vector<std::string> paths;
  for (std::string path; std::getline(stream, path, ':');) {
    if (path.starts_with('/')) paths.push_back(path);
  }
  return paths;
}

// A compiler's own files lie beside its `bin`.
std::vector<std::string> compiler_paths() {
  std::vector<std::string> paths;
  for (const std::string& word : compiler_command()) {
    for (const std::string& folder : paths_in(variable_or("PATH", ""))) {
      std::error_code error;
      const fs::path program = fs::canonical(fs::path(folder) / word, error);
      if (error) continue;
      paths.push_back(program);
      for (const char* part : {"bin", "lib", "libexec", "include"}) {
        paths.push_back(program.parent_path().parent_path() / part);
      }
      break;
    }
  }
  return paths;
}

std::vector<std::string> readable_paths(const std::string& nvrtc) {
  std::vector<std::string> paths = paths_in(kSystemPaths);
  std::ranges::move(compiler_paths(), std::back_inserter(paths));
  for (const char* name : kPathVariables) {
    std::ranges::move(paths_in(variable_or(name, "")), std::back_inserter(paths));
  }
  if (const fs::path folder = fs::path(nvrtc).parent_path(); folder.is_absolute()) {
    paths.insert(paths.end(), {folder, folder.parent_path() / "include"});
  }
  return paths;
}

std::vector<std::string> gpu_files() {
  // CUDA's driver names its threads through /proc.
  std::vector<std::string> paths{"/dev/dri", "/dev/kfd", "/dev/dxg", "/proc/self/task"};
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator("/dev", ignored)) {
    if (file.path().filename().string().starts_with("nvidia")) paths.push_back(file.path());
  }
  return paths;
}

bool is_passed(std::string_view entry) {
  const auto starts = [&](std::string_view start) { return entry.starts_with(start); };
  return std::ranges::any_of(kPassedVariables, starts) ||
         std::ranges::count(kPathVariables, entry.substr(0, entry.find('='))) > 0;
}

// Empty if it can.
const std::string& why_unable_to_confine() {
  static const std::string why = [] {
    const Sandbox sandbox({}, "", 0);
    ChildProcess::Options child{{"true"}, {}};
    sandbox.enclose(child, Sandbox::Use::calling);
    const CommandResult result =
        run_command(child.command, child.environment, now() + kTrialPatience, {});
    return result.succeeded ? "" : "it fails: " + result.output.substr(0, result.output.find('\n'));
  }();
  return why;
}

}  // namespace

void check_confinement(const std::vector<std::string>& secrets, const std::string& nvrtc) {
  if (const std::string& why = why_unable_to_confine(); !why.empty()) {
    throw InputError(fmt::format("source must be confined, but on this machine {}", why));
  }
  for (const std::string& secret : secrets) {
    for (const std::string& path : readable_paths(nvrtc)) {
      std::error_code error;
      if (!fs::exists(secret, error) || !fs::exists(path, error)) continue;
      const fs::path inside =
          fs::canonical(secret, error).lexically_relative(fs::canonical(path, error));
      if (inside.empty() || *inside.begin() == "..") continue;
      throw InputError(fmt::format(
          "confined source can read all of {}, and so could read {}; move that", path, secret));
    }
  }
}

Sandbox::Sandbox(Confinement confinement, std::string nvrtc, int64_t data_bytes)
    : confinement_(confinement), nvrtc_(std::move(nvrtc)), data_bytes_(data_bytes) {
  if (confinement_.rule == Confinement::Rule::where_available && !why_unable_to_confine().empty()) {
    confinement_.rule = Confinement::Rule::none;
  }
}

void Sandbox::enclose(ChildProcess::Options& child, Use use) const {
  if (confinement_.rule == Confinement::Rule::none) {
    child.environment.emplace_back("KERNTUNE_TOKEN");
    return;
  }
  std::vector<std::string> changes;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!is_passed(*entry)) changes.emplace_back(*entry, std::strcspn(*entry, "="));
  }
  const auto sets = [&](const std::string& name) {
    return std::ranges::any_of(
        child.environment, [&](const std::string& entry) { return entry.starts_with(name + '='); });
  };
  for (const char* name : {"HOME", "TMPDIR", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"}) {
    if (!sets(name)) changes.push_back(fmt::format("{}={}", name, folder()));
  }
  if (!nvrtc_.empty()) changes.push_back("KERNTUNE_NVRTC=" + nvrtc_);
  child.environment.insert(child.environment.end(), changes.begin(), changes.end());

  const int64_t memory =
      confinement_.memory_bytes +
      (use == Use::compiling ? 0 : data_bytes_ + kBytesPerCore * allowed_cores());
  std::vector<std::string> words{runner_path(),
                                 "--confine",
                                 "folder=" + folder(),
                                 "device=/dev/null",

                                 fmt::format("memory={}", memory),
                                 fmt::format("tasks={}", kTasks + kTasksPerCore * allowed_cores())};
  for (const std::string& path : readable_paths(nvrtc_)) words.push_back("read=" + path);
  // PoCL runs a linker.
  if (use != Use::calling) words.emplace_back("forks=1");
  if (use == Use::driving) {
    words.emplace_back("driver=1");
    for (const std::string& path : gpu_files()) words.push_back("device=" + path);
  }
  words.emplace_back("--");
  // It starts in its folder.
  if (child.command[0].find('/') != std::string::npos)
    child.command[0] = fs::absolute(child.command[0]);
  child.command.insert(child.command.begin(), words.begin(), words.end());
}

}  // namespace kerntune
