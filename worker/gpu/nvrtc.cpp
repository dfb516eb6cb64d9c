#include "worker/gpu/nvrtc.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <regex>

#include "tuner/base/error.h"

namespace kerntune {
namespace {

using cuda::NvrtcProgram;
using cuda::NvrtcResult;

struct Soname {
  int major;
  const char* name;
};
constexpr std::array<Soname, 3> kSonames{
    {{13, "libnvrtc.so.13"}, {12, "libnvrtc.so.12"}, {11, "libnvrtc.so.11.2"}}};

// The empty one leaves the search to the loader.
std::vector<std::string> toolkit_folders() {
  std::vector<std::string> folders{""};
  for (const std::string& root :
       {variable_or("CUDA_HOME", ""), variable_or("CUDA_PATH", ""), variable_or("CONDA_PREFIX", ""),
        std::string("/usr/local/cuda"), std::string("/opt/cuda")}) {
    if (!root.empty()) folders.insert(folders.end(), {root + "/lib64/", root + "/lib/"});
  }
  return folders;
}

// Where pip puts NVIDIA's wheels, which PyTorch brings along. Only Python knows its own folders.
std::vector<std::string> wheel_folders() {
  constexpr const char* kListFolders =
      R"sh("${KERNTUNE_PYTHON:-python3}" -c 'import sys; print(*sys.path, sep="\n")' 2>/dev/null)sh";
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  const std::unique_ptr<FILE, int (*)(FILE*)> listing(popen(kListFolders, "re"), pclose);
  std::vector<std::string> folders;
  std::array<char, PATH_MAX + 2> line{};
  while (listing && std::fgets(line.data(), line.size(), listing.get()) != nullptr) {
    const std::string root(line.data(), std::strcspn(line.data(), "\n"));
    // Not the current folder, which Python lists as empty.
    if (!root.starts_with('/')) continue;
    folders.insert(folders.end(), {root + "/nvidia/cu13/lib/", root + "/nvidia/cuda_nvrtc/lib/"});
  }
  return folders;
}

std::optional<DynamicLibrary> first_in(const std::vector<std::string>& folders, const char* name) {
  for (const std::string& folder : folders) {
    if (auto library = DynamicLibrary::try_load(folder + name)) return library;
  }
  return std::nullopt;
}

// A toolkit goes before a wheel, so that installing a Python package changes no target's key.
std::optional<DynamicLibrary> search(int newest_major) {
  for (const auto list_folders : {toolkit_folders, wheel_folders}) {
    const std::vector<std::string> folders = list_folders();
    for (const Soname& soname : kSonames) {
      if (soname.major > newest_major) continue;
      if (auto library = first_in(folders, soname.name)) return library;
    }
  }
  return first_in(toolkit_folders(), "libnvrtc.so");  // Of any later version.
}

DynamicLibrary find_library(int newest_major) {
  std::string reason = "libnvrtc.so was not found";
  if (const std::string chosen = variable_or("KERNTUNE_NVRTC", ""); !chosen.empty()) {
    try {
      return DynamicLibrary(chosen);
    } catch (const Error& error) {
      reason = error.what();
    }
  } else if (const auto library = search(newest_major)) {
    return *library;
  }
  throw Error(fmt::format(
      "no NVRTC ({}). Install the CUDA toolkit or pip's nvidia-cuda-nvrtc, or name the library in "
      "KERNTUNE_NVRTC.",
      reason));
}

// ptxas says of each function "8 bytes stack frame, 4 bytes spill stores".
int64_t spill_bytes_in(const std::string& log) {
  constexpr std::string_view kSpill = " bytes spill stores";
  int64_t bytes = 0;
  for (size_t at = log.find(kSpill); at != std::string::npos; at = log.find(kSpill, at + 1)) {
    bytes += std::strtoll(&log[log.find_last_not_of("0123456789", at - 1) + 1], nullptr, 10);
  }
  return bytes;
}

// The driver cannot tell how many arguments it is given, so the function's PTX is asked, where each
// parameter reads ".param .u64 name" or ".param .align 16 .b8 name[32]". Empty if they fit.
std::string why_uncallable(const CudaBinary& binary, const OwnCode& own) {
  const size_t entry = binary.ptx.find(".entry " + binary.function + "(");
  if (entry == std::string::npos) return "";
  const std::string list = binary.ptx.substr(entry, binary.ptx.find(')', entry) - entry);
  static const std::regex kParameter(R"(\.param (?:\.align \d+ )?\.[a-z](\d+))");
  std::vector<int64_t> taken;
  for (std::sregex_iterator each(list.begin(), list.end(), kParameter), end; each != end; ++each) {
    const size_t after = list.find_first_of("[,", each->position());
    const bool is_array = after != std::string::npos && list[after] == '[';
    taken.push_back(std::stoll((*each)[1]) / 8 *
                    (is_array ? std::strtoll(&list[after + 1], nullptr, 10) : 1));
  }
  if (taken == own.parameter_bytes) return "";
  return fmt::format("{} takes {} arguments, of {} bytes, but is given {}, of {} bytes",
                     own.function, taken.size(), fmt::join(taken, ", "), own.parameter_bytes.size(),
                     fmt::join(own.parameter_bytes, ", "));
}

}  // namespace

template <typename Call, typename... Arguments>
void Nvrtc::call(const Call& function, Arguments... arguments) const {
  const NvrtcResult result = function.address(arguments...);
  if (result == NvrtcResult::success) return;
  throw Error(fmt::format("{} gave {}", function.name, api_.get_error_string.address(result)));
}

Nvrtc::Nvrtc(int newest_major) : api_{find_library(newest_major)} {
  call(api_.version, &major_, &minor_);
  // NVRTC opens its built-in functions by name alone, and so misses the file beside it unless that
  // folder is on the loader's path. It accepts one that is loaded already.
  DynamicLibrary::try_load(std::filesystem::path(path()).parent_path() /
                           fmt::format("libnvrtc-builtins.so.{}.{}", major_, minor_));
}

std::string Nvrtc::path() const {
  Dl_info info{};
  return dladdr(api_.library.find(api_.version.name), &info) != 0 ? info.dli_fname : "";
}

std::string Nvrtc::name() const { return fmt::format("nvrtc {}.{}", major_, minor_); }

bool Nvrtc::supports(int capability) const {
  int count = 0;
  call(api_.get_arch_count, &count);
  std::vector<int> capabilities(count);
  call(api_.get_archs, capabilities.data());
  return std::ranges::count(capabilities, capability) > 0;
}

CudaBinary Nvrtc::compile(const std::string& source, const std::vector<std::string>& flags,
                          const OwnCode& own) const {
  std::vector<std::string> chosen = own.empty() ? flags : own.flags;
  // A toolkit's headers, such as cuda_fp16.h, lie beside its libraries.
  const std::filesystem::path root = std::filesystem::path(path()).parent_path().parent_path();
  if (!own.empty()) chosen.push_back("-I" + (root / "include").string());
  std::vector<const char*> options(chosen.size());
  std::ranges::transform(chosen, options.begin(), &std::string::c_str);
  if (own.empty()) options.push_back("--ptxas-options=-v");
  // An answer from the driver's cache comes without the report of ptxas.
  if (std::pair(major_, minor_) >= std::pair(12, 9)) options.push_back("--no-cache");

  NvrtcProgram program = nullptr;
  call(api_.create_program, &program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  std::unique_ptr<NvrtcProgram, NvrtcResult (*)(NvrtcProgram*)> on_error(
      &program, api_.destroy_program.address);
  const auto fetch = [&](const auto& get_size, const auto& get) {
    size_t size = 0;
    call(get_size, program, &size);
    std::string bytes(size, '\0');
    if (size > 0) call(get, program, bytes.data());
    return bytes;
  };
  const auto without_terminator = [](std::string text) {
    text.resize(std::min(text.find('\0'), text.size()));
    return text;
  };

  if (!own.empty()) call(api_.add_name_expression, program, own.function.c_str());
  const NvrtcResult result =
      api_.compile_program.address(program, static_cast<int>(options.size()), options.data());
  CudaBinary binary{.log = without_terminator(fetch(api_.get_log_size, api_.get_log))};
  if (result == NvrtcResult::success) {
    binary.cubin = fetch(api_.get_cubin_size, api_.get_cubin);
    binary.ptx = without_terminator(fetch(api_.get_ptx_size, api_.get_ptx));
    binary.spill_bytes = spill_bytes_in(binary.log);
    if (own.empty()) {
      if (!binary.ok())
        throw Error(fmt::format("NVRTC made no cubin for {}", fmt::join(flags, " ")));
    } else {
      const char* lowered = nullptr;
      call(api_.get_lowered_name, program, own.function.c_str(), &lowered);
      binary.function = lowered;
      if (std::string why = why_uncallable(binary, own); !why.empty())
        binary = {.log = std::move(why)};
    }
  } else if (result != NvrtcResult::compilation && result != NvrtcResult::internal_error &&
             (result != NvrtcResult::invalid_option || own.empty())) {
    throw Error(fmt::format("{} gave {}: {}", api_.compile_program.name,
                            api_.get_error_string.address(result), binary.log));
  }
  call(api_.destroy_program, on_error.release());
  return binary;
}

}  // namespace kerntune
