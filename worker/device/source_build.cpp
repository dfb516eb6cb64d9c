#include "worker/device/source_build.h"

#include <fmt/format.h>

#include <algorithm>

#include "worker/check/source_data.h"

namespace kerntune {
namespace {

namespace fs = std::filesystem;
using Memory = SourceArgument::Memory;

// Files for nvcc include these out of habit. NVRTC lacks them, and has their functions built in.
constexpr std::array kEmptyCudaHeaders{"stdio.h",        "stdlib.h",
                                       "math.h",         "assert.h",
                                       "stddef.h",       "string.h",
                                       "cstdio",         "cstdlib",
                                       "cmath",          "cassert",
                                       "cstddef",        "cuda.h",
                                       "cuda_runtime.h", "device_launch_parameters.h"};
constexpr std::string_view kCudaIntegers = R"(#pragma once
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
)";

// A pointer converts to whichever the function takes. The comma keeps a time that it returns.
constexpr std::string_view kCppHelpers = R"(
struct kt_pointer {
  void *kt_address;
  template <class kt_type> operator kt_type *() const { return (kt_type *)kt_address; }
};
struct kt_time { double kt_ms; };
static inline kt_time operator,(float kt_ms, kt_time) { return {kt_ms}; }
static inline kt_time operator,(double kt_ms, kt_time) { return {kt_ms}; }
template <class kt_type> static kt_time operator,(kt_type, kt_time) { return {0}; }
)";

runner::Signature signature_of(const SourceKernel& kernel) {
  runner::Signature signature{.is_own = true};
  int arrays = 0;
  for (const SourceArgument& argument : kernel.arguments) {
    if (argument.memory == Memory::symbol || argument.is_also_symbol) {
      signature.symbols.push_back({argument.name, arrays});
    }
    if (argument.memory == Memory::vector) signature.parameters.push_back({arrays});
    if (argument.memory == Memory::local && kernel.language == Language::opencl) {
      signature.parameters.emplace_back();
    }
    if (argument.memory == Memory::scalar) {
      std::vector<std::byte>& value = signature.parameters.emplace_back().value;
      generate(argument.data, argument, [&](std::span<const std::byte> bytes) {
        value.insert(value.end(), bytes.begin(), bytes.end());
      });
    }
    arrays += argument.is_array() ? 1 : 0;
  }
  return signature;
}

std::string c_type_of(Element element) {
  if (element.type == DType::f32) return "float";
  if (element.type == DType::f64) return "double";
  return fmt::format("__{}INT{}_TYPE__", element.is_signed ? "" : "U", 8 * element.bytes);
}

// Scalars are volatile, or the compiler would specialise the function for them.
std::string entry_point_of(const SourceKernel& kernel, const runner::Signature& signature) {
  const bool is_cpp = kernel.language == Language::cpp;
  std::string text(is_cpp ? kCppHelpers : "");
  std::vector<std::string> arguments;
  for (size_t i = 0; i < signature.parameters.size(); ++i) {
    const auto& [buffer, value] = signature.parameters[i];
    if (buffer >= 0) {
      arguments.push_back(
          fmt::format(fmt::runtime(is_cpp ? "kt_pointer{{kt_args[{}]}}" : "kt_args[{}]"), buffer));
      continue;
    }
    std::string bytes;
    for (const std::byte byte : value) bytes += fmt::format("{},", static_cast<int>(byte));
    text += fmt::format(
        "static volatile union {{ unsigned char kt_bytes[8]; {} kt_value; }} kt_scalar{} = "
        "{{{{{}}}}};\n",
        c_type_of(kernel.arguments[i].element), i, bytes);
    arguments.push_back(fmt::format("kt_scalar{}.kt_value", i));
  }
  std::string call = fmt::format("KERNTUNE_FUNCTION({})", fmt::join(arguments, ", "));
  const std::string_view exported = R"(__attribute__((visibility("default"))))";
  text += is_cpp ? "extern \"C\" {\n" : "";
  if (kernel.returns_time) {
    text += fmt::format("{} double {};\n", exported, runner::kReportedTime);
    call = fmt::format("{} = ({}, kt_time{{0}}).kt_ms", runner::kReportedTime, call);
  }
  return "#line 1 \"the call of the kernel\"\n" + text +
         fmt::format(
             "{} void {}(void **kt_args, void *kt_space) {{\n  (void)kt_space;\n  {};\n}}\n{}",
             exported, runner::kEntryPoint, call, is_cpp ? "}\n" : "");
}

// From nvcc's options. The device decides the architecture, and the rest are for host code.
std::vector<std::string> nvrtc_flags(const std::vector<std::string>& given, const Target& target) {
  constexpr std::array<std::string_view, 7> kDropped{
      "-arch", "--gpu-architecture", "-gencode",          "--generate-code",
      "-code", "-Xcompiler",         "--compiler-options"};
  std::vector<std::string> flags{"--gpu-architecture=" + target.isa, "-default-device"};
  for (size_t i = 0; i < given.size(); ++i) {
    const std::string& word = given[i];
    const bool takes_next =
        i + 1 < given.size() && (word == "-Xptxas" || word == "-maxrregcount" || word == "-std");
    if (std::ranges::count(kDropped, word.substr(0, word.find('='))) > 0) {
      i += word.find('=') == std::string::npos ? 1 : 0;
    } else if (!word.starts_with("-O")) {
      flags.push_back(takes_next ? word + '=' + given[++i] : word);
    }
  }
  return flags;
}

// Only the user's own, so that the time is that of the user's build.
std::vector<std::string> c_flags(const SourceKernel& kernel,
                                 const std::vector<std::string>& given) {
  std::vector<std::string> flags{"-O2", "-Wl,-Bsymbolic", "-fno-semantic-interposition"};
  const auto uses_openmp = [](const std::string& text) {
    return text.find("<omp.h>") != std::string::npos ||
           text.find("#pragma omp") != std::string::npos;
  };
  const auto text_of = &decltype(kernel.includes)::value_type::second;
  if (uses_openmp(kernel.source) || std::ranges::any_of(kernel.includes, uses_openmp, text_of)) {
    flags.emplace_back("-fopenmp");
  }
  if (kernel.language == Language::c) flags.emplace_back("-Werror=implicit-function-declaration");
  flags.insert(flags.end(), given.begin(), given.end());
  if (kernel.language == Language::cpp) flags.emplace_back("-lstdc++");
  return flags;
}

}  // namespace

SourceBuild::SourceBuild(const SourceKernel& kernel, const Target& target,
                         const std::string& folder)
    : is_cpp_(kernel.language == Language::cpp),
      signature_(signature_of(kernel)),
      flags_(kernel.options) {
  const fs::path includes = fs::path(folder) / "include";
  fs::create_directory(includes);
  if (target.kind == DeviceKind::cuda) {
    flags_ = nvrtc_flags(flags_, target);
    for (const char* name : kEmptyCudaHeaders) write_bytes(includes / name, "");
    write_bytes(includes / "stdint.h", kCudaIntegers);
    write_bytes(includes / "cstdint", "#include <stdint.h>\n");
  } else if (target.kind == DeviceKind::cpu) {
    flags_ = c_flags(kernel, flags_);
    entry_point_ = entry_point_of(kernel, signature_);
  }
  for (const auto& [name, text] : kernel.includes) write_bytes(includes / name, text);
  if (!fs::is_empty(includes)) flags_.push_back("-I" + includes.string());
}

OwnCode SourceBuild::own_code(const Program& program) const {
  OwnCode own{program.launches.at(0).function, flags_};
  for (const auto& [buffer, value] : signature_.parameters) {
    own.parameter_bytes.push_back(buffer >= 0 ? int64_t{sizeof(void*)} : std::ssize(value));
  }
  return own;
}

}  // namespace kerntune
