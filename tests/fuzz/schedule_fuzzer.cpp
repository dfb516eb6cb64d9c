// Any text is refused with an InputError, or is a schedule that has one spelling and gives code.
// The input's first byte picks the kernel and the target. It runs in the repository's root.
#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/support/temp_dir.h"
#include "tuner/base/error.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {
namespace {

struct Subject {
  Kernel kernel;
  Target target;
};

const std::vector<Subject>& subjects() {
  static const std::vector<Subject> all = [] {
    Target cpu = generic_cpu("avx2").value_or(Target{});
    cpu.threads = 4;
    std::vector<Subject> made;
    for (const char* file : {"tests/golden/kernels.kern", "docs/examples/softmax.kern",
                             "docs/examples/conv3x3.kern", "docs/examples/attention.kern"}) {
      for (const Kernel& kernel : parse_kernels(testing::read_text(file))) {
        made.push_back({kernel, cpu});
        made.push_back({kernel, generic_cuda(90)});
      }
    }
    return made;
  }();
  return all;
}

}  // namespace
}  // namespace kerntune

// Seeds the corpus, which is the last argument, with the heuristic's schedules.
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  using namespace kerntune;
  const std::filesystem::path corpus = (*argv)[*argc - 1];
  for (size_t i = 0; i < subjects().size() && is_directory(corpus); ++i) {
    const auto& [kernel, target] = subjects()[i];
    std::ofstream(corpus / fmt::format("heuristic-{}", i))
        << static_cast<char>(i) << KernelSearch(kernel, target, {}).baseline().schedule;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace kerntune;
  if (size == 0) return 0;
  const auto& [kernel, target] =
      subjects()[static_cast<unsigned char>(data[0]) % subjects().size()];
  std::string schedule;
  try {
    schedule = Tunable(kernel)->checked(target, {std::string(data + 1, size - 1)}).schedule;
  } catch (const InputError&) {
    return 0;
  }
  if (positional_schedule(kernel, named_schedule(kernel, schedule)) != schedule) std::abort();
  generate(kernel, target, schedule);
  return 0;
}
