// NVRTC's functions, as version 13.0 has them.
#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "tests/fake_cuda/nvrtc/compile.h"

namespace fake_cuda {
namespace {

enum Result : int {
  kSuccess = 0,
  kInvalidInput = 3,
  kInvalidProgram = 4,
  kInvalidOption = 5,
  kCompilation = 6,
  kInternalError = 11,
};

struct Program {
  std::string source;
  std::string name;
  Compilation result;
  std::vector<std::string> names;
  std::string lowered;
};

constexpr std::array kArchitectures{75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};

constexpr char kPtx[] = "// The test double makes no PTX.\n";

// Valid options that change nothing here. Those that end in = take a value.
constexpr std::string_view kIgnoredOptions[] = {"--std=",
                                                "-std=",
                                                "--fmad=",
                                                "-fmad=",
                                                "--ftz=",
                                                "-ftz=",
                                                "--prec-div=",
                                                "--prec-sqrt=",
                                                "--maxrregcount=",
                                                "--use_fast_math",
                                                "-use_fast_math",
                                                "--restrict",
                                                "--generate-line-info",
                                                "-lineinfo",
                                                "--minimal",
                                                "--no-cache",
                                                "-w",
                                                "-default-device",
                                                "--device-as-default-execution-space",
                                                "--disable-warnings"};

std::optional<std::string_view> value_of(std::string_view option, std::string_view long_name,
                                         std::string_view short_name) {
  if (option.starts_with(long_name)) return option.substr(long_name.size());
  if (option.starts_with(short_name)) return option.substr(short_name.size());
  return std::nullopt;
}

bool set_architecture(std::string_view name, CompileOptions& options) {
  options.makes_cubin = name.starts_with("sm_");
  const auto number = value_of(name, "compute_", "sm_");
  for (const int capability : kArchitectures) {
    options.capability = capability;
    if (number == std::to_string(capability)) return true;
  }
  return false;
}

// Returns what is wrong with the option, or nothing.
std::string apply_option(std::string_view option, CompileOptions& options) {
  if (const auto name = value_of(option, "--gpu-architecture=", "-arch=")) {
    if (!set_architecture(*name, options)) return "invalid value for --gpu-architecture (-arch)";
  } else if (const auto list = value_of(option, "--ptxas-options=", "-Xptxas=")) {
    options.verbose |= *list == "-v" || *list == "--verbose";
  } else if (const auto macro = value_of(option, "--define-macro=", "-D")) {
    options.macros.push_back(std::string("-D").append(*macro));
  } else if (const auto folder = value_of(option, "--include-path=", "-I")) {
    options.macros.push_back(std::string("-I").append(*folder));
  } else if (std::ranges::none_of(kIgnoredOptions, [&](std::string_view known) {
               return known.ends_with('=') ? option.starts_with(known) : option == known;
             })) {
    return "unrecognized option " + std::string(option) + " found";
  }
  return {};
}

Result compile_program(Program& program, std::span<const char* const> words) {
  CompileOptions options{.names = program.names};
  for (const char* word : words) {
    if (const std::string problem = apply_option(word, options); !problem.empty()) {
      program.result = {.log = "nvrtc: error: " + problem + "\n"};
      return kInvalidOption;
    }
  }
  program.result = compile(program.source, program.name, options);
  return program.result.succeeded ? kSuccess : kCompilation;
}

Result check(const void* program, const void* output) {
  if (program == nullptr) return kInvalidProgram;
  return output == nullptr ? kInvalidInput : kSuccess;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* nvrtcGetErrorString(int result) {
  switch (result) {
    case kSuccess: return "NVRTC_SUCCESS";
    case kInvalidInput: return "NVRTC_ERROR_INVALID_INPUT";
    case kInvalidProgram: return "NVRTC_ERROR_INVALID_PROGRAM";
    case kInvalidOption: return "NVRTC_ERROR_INVALID_OPTION";
    case kCompilation: return "NVRTC_ERROR_COMPILATION";
    case kInternalError: return "NVRTC_ERROR_INTERNAL_ERROR";
    default: return "NVRTC_ERROR unknown";
  }
}

int nvrtcVersion(int* major, int* minor) {
  if (major == nullptr || minor == nullptr) return kInvalidInput;
  *major = 13;
  *minor = 0;
  return kSuccess;
}

int nvrtcGetNumSupportedArchs(int* count) {
  if (count == nullptr) return kInvalidInput;
  *count = kArchitectures.size();
  return kSuccess;
}

int nvrtcGetSupportedArchs(int* architectures) {
  if (architectures == nullptr) return kInvalidInput;
  std::ranges::copy(kArchitectures, architectures);
  return kSuccess;
}

// Headers are not supported.
int nvrtcCreateProgram(void** program, const char* source, const char* name, int headers,
                       const char* const* /*texts*/, const char* const* /*names*/) {
  if (program == nullptr) return kInvalidProgram;
  if (source == nullptr || headers != 0) return kInvalidInput;
  *program = new Program{source, name == nullptr || *name == 0 ? "default_program" : name};
  return kSuccess;
}

int nvrtcDestroyProgram(void** program) {
  if (program == nullptr || *program == nullptr) return kInvalidProgram;
  delete static_cast<Program*>(*program);
  *program = nullptr;
  return kSuccess;
}

int nvrtcCompileProgram(void* handle, int count, const char* const* options) {
  auto* program = static_cast<Program*>(handle);
  if (program == nullptr) return kInvalidProgram;
  if (count < 0 || (count > 0 && options == nullptr)) return kInvalidInput;
  try {
    return compile_program(*program, {options, static_cast<size_t>(count)});
  } catch (const std::exception& error) {
    program->result = {.log = error.what()};
    return kInternalError;
  }
}

int nvrtcAddNameExpression(void* handle, const char* expression) {
  if (const Result result = check(handle, expression)) return result;
  static_cast<Program*>(handle)->names.emplace_back(expression);
  return kSuccess;
}

int nvrtcGetLoweredName(void* handle, const char* expression, const char** lowered) {
  if (const Result result = check(handle, lowered)) return result;
  Program& program = *static_cast<Program*>(handle);
  const auto known = std::ranges::find(program.names, expression);
  if (known == program.names.end() || !program.result.succeeded) return kInvalidInput;
  program.lowered = lowered_name(known - program.names.begin());
  *lowered = program.lowered.c_str();
  return kSuccess;
}

// The size counts the final NUL.
int nvrtcGetProgramLogSize(void* handle, size_t* size) {
  const auto* program = static_cast<Program*>(handle);
  if (const Result result = check(program, size)) return result;
  *size = program->result.log.size() + 1;
  return kSuccess;
}

int nvrtcGetProgramLog(void* handle, char* log) {
  const auto* program = static_cast<Program*>(handle);
  if (const Result result = check(program, log)) return result;
  std::memcpy(log, program->result.log.c_str(), program->result.log.size() + 1);
  return kSuccess;
}

int nvrtcGetPTXSize(void* handle, size_t* size) {
  if (const Result result = check(handle, size)) return result;
  *size = sizeof kPtx;
  return kSuccess;
}

int nvrtcGetPTX(void* handle, char* ptx) {
  if (const Result result = check(handle, ptx)) return result;
  std::memcpy(ptx, kPtx, sizeof kPtx);
  return kSuccess;
}

int nvrtcGetCUBINSize(void* handle, size_t* size) {
  const auto* program = static_cast<Program*>(handle);
  if (const Result result = check(program, size)) return result;
  *size = program->result.cubin.size();
  return kSuccess;
}

int nvrtcGetCUBIN(void* handle, char* cubin) {
  const auto* program = static_cast<Program*>(handle);
  if (const Result result = check(program, cubin)) return result;
  std::ranges::copy(program->result.cubin, cubin);
  return kSuccess;
}
}
#pragma GCC visibility pop

}  // namespace fake_cuda
