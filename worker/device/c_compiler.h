// The local C compiler: the command in KERNTUNE_CC, else `cc`. All functions are thread-safe.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "tuner/target/target.h"
#include "worker/device/posix.h"
#include "worker/device/sandbox.h"

namespace kerntune {

// Ends every error that blames the compiler.
inline constexpr std::string_view kCompilerAdvice =
    "Install GCC (apt install gcc libc6-dev), or name a C compiler with OpenMP in KERNTUNE_CC.";

// Either one path, or a command with arguments such as "ccache gcc".
std::vector<std::string> compiler_command();
// As Target::compiler holds it: "gcc 12.2.0". Throws Error if the compiler cannot be run.
std::string local_compiler();

// Builds `source` into the shared library `output` with the target's flags. It writes in place,
// which would crash a program that has `output` loaded, so give it a new file. Throws Error if the
// build fails or if the target names a compiler other than the local one, since the stored time
// would then not describe the library. To build all the same, leave the target's `compiler` empty.
void build_shared_library(std::string_view source, const Target& target,
                          const std::filesystem::path& output);

// The longest message that is kept of a failed compile.
inline constexpr size_t kMaxDiagnostics = 2000;

struct Compiled {
  enum class Status : uint8_t { ok, failed, timed_out };
  Status status = Status::ok;
  std::string library;      // The bytes of the shared library, or of a GPU's binary.
  std::string diagnostics;  // Why it failed.
  int64_t spill_bytes = 0;  // Known only for CUDA.
  std::string function{};   // As GpuBinary's.
};

// Builds a shared library in a private folder, which it removes. A failure is the source's fault:
// if the compiler cannot build even a trivial OpenMP program, this throws Error. Throws Stopped.
Compiled compile_c(std::string_view source, const Target& target, Instant deadline,
                   const std::stop_token& stop);

struct CBuild {
  std::vector<std::string> flags{};
  bool is_cpp = false;
};
// The same for a user's own source.
Compiled compile_own_c(std::string_view source, const CBuild& build, const Sandbox& sandbox,
                       Instant deadline, const std::stop_token& stop);

}  // namespace kerntune
