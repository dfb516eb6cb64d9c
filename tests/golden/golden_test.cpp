// After a change that is meant to alter generated code, raise kGeneratorVersion if a release has
// shipped with its value, run this with KERNTUNE_UPDATE_GOLDEN=1, and review the difference.
#include <cstdlib>
#include <fstream>

#include "tests/catch.h"
#include "tests/support/temp_dir.h"
#include "tests/verifier/verifier.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/render/library.h"
#include "tuner/tunable/formula.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {
namespace {

const std::filesystem::path kFolder = std::filesystem::path(KERNTUNE_SOURCE_DIR) / "tests/golden";

Kernel kernel_named(const std::string& name) {
  for (Kernel& kernel : parse_kernels(testing::read_text(kFolder / "kernels.kern"))) {
    if (kernel.name == name) return kernel;
  }
  throw std::runtime_error("no golden kernel " + name);
}

Target two_threads(std::string_view isa) {
  Target target = generic_cpu(isa).value_or(Target{});
  target.threads = 2;
  return target;
}

Program verified(const Kernel& kernel, const Target& target, const std::string& named) {
  const std::string schedule = positional_schedule(kernel, named);
  CHECK_NOTHROW(testing::verify_lowering(kernel, target, schedule));
  return generate(kernel, target, schedule);
}

void check_golden(const std::string& file, const std::string& text) {
  if (std::getenv("KERNTUNE_UPDATE_GOLDEN") != nullptr) std::ofstream(kFolder / file) << text;
  INFO(file << " differs; see the top of golden_test.cpp");
  const bool unchanged = testing::read_text(kFolder / file) == text;
  CHECK(unchanged);
}

TEST_CASE("generated source is as reviewed") {
  struct Case {
    std::string kernel, isa, schedule;
  };
  for (const auto& [name, isa, schedule] : {
           Case{"gemm", "avx2", "C: j/32:thread k/32 pack(B) i/2 j/8%4 k%32 i%2:upcast j%8:vector"},
           Case{"row_max", "avx512", "Y: j/64:thread i j/32%2 j/16%2:upcast j%16:vector"},
           Case{"transpose", "neon", "Y: i/4 j/4 i%4:upcast j%4:vector"},
           Case{"smooth", "avx2", "T: inline; Y: x/8 s:unroll x%8:vector"},
       }) {
    const Kernel kernel = kernel_named(name);
    const Program program = verified(kernel, two_threads(isa), schedule);
    check_golden(name + ".c", export_source(program, kernel, name));
  }
}

TEST_CASE("generated GPU source is as reviewed") {
  struct Case {
    std::string kernel, isa, schedule;
  };
  for (const auto& [name, isa, schedule] : {
           Case{"gemm", "sm_80",
                "C: i/16:grid j/32:grid i/2%8:local j/4%8:local k/4 pack(A,along=i,buffers=2) "
                "pack(B,buffers=2) k%4 i%2:upcast j%4:upcast"},
           Case{"half_gemm", "sm_90",
                "C: i/16:grid j/8%4:local j/32 k/16 pack(A,buffers=3) pack(B,buffers=3) "
                "i%16:matrix j%8:matrix k%16:matrix"},
           Case{"row_max", "sm_80", "Y: j/64:grid i:grid j%64:group"},
           Case{"transpose", "opencl", "Y: i/8:grid j/8:grid i%8:local j%8:local pack(X)"},
       }) {
    const Kernel kernel = kernel_named(name);
    const Target target = generic_gpu(isa).value_or(Target{});
    const Program program = verified(kernel, target, schedule);
    check_golden(name + (isa == "opencl" ? ".cl" : ".cu"),
                 export_source(program, kernel, name, target.kind));
  }
}

TEST_CASE("the heuristic's schedules are as reviewed") {
  std::string text;
  for (const char* example : {"gemm", "conv3x3", "softmax", "attention"}) {
    const auto path = kFolder / "../../docs/examples" / (std::string(example) + ".kern");
    const Kernel kernel = parse_kernels(testing::read_text(path))[0];
    std::vector<Target> targets;
    for (std::string_view isa : cpu_isas()) targets.push_back(two_threads(isa));
    for (std::string_view isa : gpu_isas()) targets.push_back(generic_gpu(isa).value_or(Target{}));
    for (const Target& target : targets) {
      const Candidate baseline = KernelSearch(kernel, target, {}).baseline();
      text += kernel.name + " " + target.isa + "\n  " + named_schedule(kernel, baseline.schedule) +
              "\n";
    }
  }
  check_golden("heuristic.txt", text);
}

}  // namespace
}  // namespace kerntune
