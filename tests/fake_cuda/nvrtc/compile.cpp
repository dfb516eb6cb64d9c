#include "tests/fake_cuda/nvrtc/compile.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <string_view>

#include "tests/support/temp_dir.h"

namespace fake_cuda {
namespace {

using kerntune::testing::read_text;
using kerntune::testing::TempDir;

constexpr int kSpillBytes = 128;

// A misaligned access traps, endless loops stay, and a variable that was never set holds junk.
const std::vector<std::string> kBuildFlags{"-O1",
                                           "-fPIC",
                                           "-shared",
                                           "-fno-strict-aliasing",
                                           "-fno-exceptions",
                                           "-fno-math-errno",
                                           "-fno-finite-loops",
                                           "-fno-delete-null-pointer-checks",
                                           "-ftrivial-auto-var-init=pattern",
                                           "-fsanitize=alignment",
                                           "-fsanitize-undefined-trap-on-error",
                                           "-nostdlib",
                                           "-Wl,-z,defs,-Bsymbolic",
                                           "-include",
                                           KERNTUNE_FAKE_BUILTINS};

// Runs the compiler on `text`. Returns whether it succeeded, and what it printed.
std::pair<bool, std::string> run_compiler(const TempDir& folder, const std::string& text,
                                          const CompileOptions& options,
                                          const std::vector<std::string>& flags) {
  std::vector<std::string> command{KERNTUNE_FAKE_COMPILER,
                                   "-std=c++17",
                                   "-nostdinc",
                                   "-pipe",
                                   "-w",
                                   fmt::format("-D__CUDA_ARCH__={}0", options.capability),
                                   folder.write("input.cpp", text),
                                   "-o",
                                   folder.file("output")};
  command.insert(command.end(), flags.begin(), flags.end());
  command.insert(command.end(), {"-lm", "-lc", "-lgcc"});
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  const std::string log = folder.file("log");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 2, log.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, 2, 1);
  pid_t child = 0;
  const int error = posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot start " + command[0]);
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {status == 0, read_text(log)};
}

// The position after the bracket that closes the one at `open`.
size_t skip_brackets(std::string_view text, size_t open) {
  int depth = 0;
  for (size_t at = open; at < text.size(); ++at) {
    depth += (text[at] == '(' || text[at] == '{') - (text[at] == ')' || text[at] == '}');
    if (depth == 0) return at + 1;
  }
  return text.size();
}

std::string_view word_before(std::string_view text, size_t position) {
  const size_t end = text.find_last_not_of(" \t\n", position - 1) + 1;
  size_t start = end;
  while (start > 0 && (std::isalnum(text[start - 1]) != 0 || text[start - 1] == '_')) --start;
  return text.substr(start, end - start);
}

struct KernelText {
  std::string_view name;
  std::string_view bounds = "1024";  // The arguments of __launch_bounds__.
  int spill_bytes = 0;
  size_t end = 0;  // Just after its body.
};

// The kernels that preprocessed text defines, in order.
std::vector<KernelText> find_kernels(std::string_view text) {
  std::vector<KernelText> kernels;
  for (size_t at = 0; (at = text.find("__global__", at)) != std::string_view::npos;) {
    KernelText kernel;
    const size_t previous = kernels.empty() ? 0 : kernels.back().end;
    if (text.find("#pragma fake_cuda_spill", previous) < at) kernel.spill_bytes = kSpillBytes;
    while ((at = text.find_first_of("({;", at)) < text.size() && text[at] == '(') {
      const size_t end = skip_brackets(text, at);
      const std::string_view word = word_before(text, at);
      if (word == "__launch_bounds__") {
        kernel.bounds = text.substr(at + 1, end - at - 2);
      } else {
        kernel.name = word;
      }
      at = end;
    }
    if (at >= text.size() || text[at] == ';') continue;
    kernel.end = at = skip_brackets(text, at);
    kernels.push_back(kernel);
  }
  return kernels;
}

// Exports each kernel's description from its own scope, without moving any line.
std::string with_descriptions(std::string_view text, const std::vector<KernelText>& kernels) {
  std::string result;
  size_t copied = 0;
  for (const KernelText& kernel : kernels) {
    result += text.substr(copied, kernel.end - copied);
    result += fmt::format(
        " extern \"C\" const kt_double::Kernel kt_double_kernel_{0} = "
        "kt_double::describe<{0}>({0}, {1});",
        kernel.name, kernel.bounds);
    copied = kernel.end;
  }
  return result.append(text.substr(copied));
}

// In the format of NVRTC 13.0. The counts are made up.
std::string ptxas_report(const std::vector<KernelText>& kernels, int capability) {
  std::string report = "ptxas info    : 0 bytes gmem\n";
  for (const KernelText& kernel : kernels) {
    report += fmt::format(
        "ptxas info    : Compiling entry function '{0}' for 'sm_{1}'\n"
        "ptxas info    : Function properties for {0}\n"
        "ptxas         .     {2} bytes stack frame, {2} bytes spill stores, {2} bytes spill loads\n"
        "ptxas info    : Used 32 registers, used 1 barriers\n",
        kernel.name, capability, kernel.spill_bytes);
  }
  return report;
}

}  // namespace

Compilation compile(const std::string& source, const std::string& name,
                    const CompileOptions& options) {
  const TempDir folder;
  // Macros may spell or rename a kernel, so kernels are sought after preprocessing.
  std::vector<std::string> flags{"-E", "-D__CUDACC_RTC__"};
  flags.insert(flags.end(), options.macros.begin(), options.macros.end());
  const auto [expanded, complaint] =
      run_compiler(folder, fmt::format("#line 1 \"{}\"\n{}\n", name, source), options, flags);
  if (!expanded) return {.log = complaint};

  const std::string text = read_text(folder.file("output"));
  const std::vector<KernelText> kernels = find_kernels(text);
  // A name may be that of a template's instance, which has no description of its own.
  std::string described = options.names.empty() ? with_descriptions(text, kernels) : text;
  for (size_t i = 0; i < options.names.size(); ++i) {
    described += fmt::format(
        "extern \"C\" const char {0} = 0;\n"
        "extern \"C\" const kt_double::Kernel kt_double_kernel_{0} = kt_double::describe<{1}>({1}, "
        "1024);\n",
        lowered_name(i), options.names[i]);
  }
  const auto [built, log] = run_compiler(folder, described, options, kBuildFlags);
  if (!built || !options.makes_cubin) return {.succeeded = built, .log = log};
  return {.succeeded = true,
          .log = options.verbose ? log + ptxas_report(kernels, options.capability) : log,
          .cubin = read_text(folder.file("output"))};
}

}  // namespace fake_cuda
