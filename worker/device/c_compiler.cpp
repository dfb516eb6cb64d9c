#include "worker/device/c_compiler.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <sstream>

#include "tuner/base/error.h"
#include "worker/device/build_folder.h"
#include "worker/device/cpu_target.h"
#include "worker/device/disturbance.h"

namespace kerntune {
namespace {

namespace fs = std::filesystem;

constexpr Seconds kProbeTimeout{60};
constexpr Seconds kExportTimeout{600};

// Needs what generated code needs: the C headers, libm, OpenMP, and room for its files.
constexpr std::string_view kProbe = R"(#include <math.h>
#include <omp.h>
const char bulk[{}] = {{1}};
void probe(float *x) {{
#pragma omp parallel num_threads(2)
  x[omp_get_thread_num()] = expf(x[2]);
}}
)";
constexpr size_t kProbeBytes = 256 << 10;  // Besides twice the source's.

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

CommandResult run_compiler(const std::vector<std::string>& arguments,
                           std::vector<std::string> environment, Instant deadline,
                           const std::stop_token& stop, const Sandbox* sandbox = nullptr) {
  ChildProcess::Options child{compiler_command(), std::move(environment)};
  child.command.insert(child.command.end(), arguments.begin(), arguments.end());
  child.environment.emplace_back("LC_ALL=C");
  if (sandbox != nullptr) sandbox->enclose(child, Sandbox::Use::compiling);
  try {
    return run_command(std::move(child.command), std::move(child.environment), deadline, stop);
  } catch (const Disturbed&) {
    throw;
  } catch (const Error& error) {
    throw Error(fmt::format("no usable C compiler: {}. {}", error.what(), kCompilerAdvice));
  }
}

bool mentions(std::string_view output, std::initializer_list<std::string_view> reports) {
  return std::ranges::any_of(reports,
                             [&](auto report) { return output.find(report) != output.npos; });
}

// Whether it ran short of something. Another compile may have held it, so no later probe can tell.
bool ran_short(std::string_view output) {
  return mentions(output,
                  {"No space left on device", "Disk quota exceeded", "File size limit exceeded",
                   "File too large", "Too many open files", "Resource temporarily unavailable",
                   "Cannot allocate memory", "out of memory", "memory exhausted"});
}

// `sandbox` is null for generated code.
Compiled try_compile(std::string_view source, const CBuild& build, const Sandbox* sandbox,
                     const fs::path& parent, Instant deadline, const std::stop_token& stop) {
  const BuildFolder folder(parent);
  if (sandbox != nullptr) fs::permissions(folder.path(), fs::perms::all);  // Its parent is private.
  const std::string input = folder.path() + (build.is_cpp ? "/kernel.cpp" : "/kernel.c");
  const std::string output = folder.path() + "/kernel.so";
  write_bytes(input, source);
  // The flags come last, as they may name libraries.
  std::vector<std::string> arguments{"-pipe", "-fPIC", "-shared", "-Wl,-z,defs",
                                     input,   "-o",    output};
  arguments.insert(arguments.end(), build.flags.begin(), build.flags.end());
  arguments.emplace_back("-lm");
  CommandResult result =
      run_compiler(arguments, {"TMPDIR=" + folder.path()}, deadline, stop, sandbox);
  if (result.timed_out) return {Compiled::Status::timed_out, "", "the compiler took too long"};

  std::ostringstream library;
  if (result.succeeded && library << std::ifstream(output, std::ios::binary).rdbuf()) {
    return {.library = std::move(library).str()};
  }
  // How GCC and Clang say that a program that they ran, such as cc1 or ld, was killed.
  if (sandbox == nullptr &&
      mentions(result.output, {"Killed signal", "[Killed]", "command: Killed"})) {
    throw Disturbed("the C compiler was ended from outside, perhaps for lack of memory");
  }
  const std::string prefix = folder.path() + "/";
  for (size_t at = 0; (at = result.output.find(prefix, at)) != std::string::npos;) {
    result.output.erase(at, prefix.size());
  }
  result.output.resize(std::min(result.output.find_last_not_of('\n') + 1, kMaxDiagnostics));
  // Source can say such things itself, or exceed its own limits.
  if (sandbox == nullptr && ran_short(result.output)) {
    throw Error(fmt::format(
        "the C compiler ran short of memory, processes, or room in the folder {}. {}\n{}",
        parent.string(), way_out_of(parent), result.output));
  }
  return {Compiled::Status::failed, "",
          result.output.empty() ? "the compiler made no library" : result.output};
}

Compiled compile_in(const fs::path& parent, std::string_view source, const Target& target,
                    Instant deadline, const std::stop_token& stop) {
  Compiled compiled = try_compile(source, {target.flags}, nullptr, parent, deadline, stop);
  if (compiled.status != Compiled::Status::failed) return compiled;
  const Compiled probe = try_compile(fmt::format(kProbe, kProbeBytes + 2 * source.size()),
                                     {target.flags}, nullptr, parent, now() + kProbeTimeout, stop);
  if (probe.status == Compiled::Status::ok) return compiled;
  const std::string fix = host_supports(target.isa)
                              ? std::string(kCompilerAdvice)
                              : fmt::format("Set KERNTUNE_CC to a compiler for {}.", target.isa);
  throw Error(fmt::format("the C compiler '{}' cannot build a trivial OpenMP program. {}\n{}",
                          fmt::join(compiler_command(), " "), fix, probe.diagnostics));
}

}  // namespace

std::vector<std::string> compiler_command() {
  const char* chosen = std::getenv("KERNTUNE_CC");
  if (chosen == nullptr || words_of(chosen).empty()) return {"cc"};
  return access(chosen, X_OK) == 0 ? std::vector<std::string>{chosen} : words_of(chosen);
}

std::string local_compiler() {
  // Both GCC and Clang print "NAME version NUMBER", and start no further program to do so.
  const CommandResult result =
      undisturbed([] { return run_compiler({"-v"}, {}, now() + kProbeTimeout, {}); });
  const std::vector<std::string> words = words_of(result.output);
  for (size_t i = 1; result.succeeded && i + 1 < words.size(); ++i) {
    if (words[i] == "version") return words[i - 1] + " " + words[i + 1];
  }
  throw Error(fmt::format("no usable C compiler: '{} -v' reports no version. {}",
                          fmt::join(compiler_command(), " "), kCompilerAdvice));
}

Compiled compile_c(std::string_view source, const Target& target, Instant deadline,
                   const std::stop_token& stop) {
  return compile_in(temporary_folder(), source, target, deadline, stop);
}

Compiled compile_own_c(std::string_view source, const CBuild& build, const Sandbox& sandbox,
                       Instant deadline, const std::stop_token& stop) {
  Compiled compiled = try_compile(source, build, &sandbox, sandbox.folder(), deadline, stop);
  if (compiled.status != Compiled::Status::failed) return compiled;
  const Compiled probe = try_compile("#include <stdlib.h>\nint probe;\n", {.is_cpp = build.is_cpp},
                                     &sandbox, sandbox.folder(), now() + kProbeTimeout, stop);
  if (probe.status == Compiled::Status::ok) return compiled;
  throw Error(fmt::format(
      "the compiler '{}' cannot build a trivial {} program. Install g++, or add the compiler's "
      "folders to KERNTUNE_SOURCE_PATHS.\n{}",
      fmt::join(compiler_command(), " "), build.is_cpp ? "C++" : "C", probe.diagnostics));
}

void build_shared_library(std::string_view source, const Target& target, const fs::path& output) {
  if (const std::string local = local_compiler();
      !target.compiler.empty() && local != target.compiler) {
    throw Error(
        fmt::format("this result was timed with {}, but the compiler here is {}. Name the right "
                    "one in KERNTUNE_CC, tune again here, or emit a .c file and build that.",
                    target.compiler, local));
  }
  // Beside the output, which may be the only place with room.
  const fs::path parent = fs::absolute(output).parent_path();
  if (access(parent.c_str(), W_OK | X_OK) != 0) {
    throw Error(fmt::format("cannot write {}: {}", output.string(), error_text(errno)));
  }
  const Compiled compiled =
      undisturbed([&] { return compile_in(parent, source, target, now() + kExportTimeout, {}); });
  if (compiled.status != Compiled::Status::ok) {
    throw Error(fmt::format("cannot build {}: {}", output.string(), compiled.diagnostics));
  }
  write_bytes(output, compiled.library);
}

}  // namespace kerntune
