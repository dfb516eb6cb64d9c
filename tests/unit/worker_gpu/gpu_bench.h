// Runs hand-written candidates, in a dialect that is both CUDA and OpenCL, on a back end.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "tests/support/worker_environment.h"
#include "worker/device/backend.h"

namespace kerntune::testing {

using Names = std::vector<std::string>;

inline Names outcomes(const Measurements& results) {
  Names names;
  for (const auto& result : results) {
    names.emplace_back(result ? name_of(result->outcome) : "unmeasured");
  }
  return names;
}

inline Measurement result_at(const Measurements& results, size_t index) {
  return results.at(index).value_or(Measurement{});
}

inline const std::string kRowSums =
    "if (i >= 300) return; float s = 0; for (int j = 0; j < 100; ++j) s += x[i * 100 + j];"
    "y[i] = s;";
inline const std::string kTriple = "for (int j = i; j < 250001; j += 320) y[j] = 3 * x[j];";
inline const std::string kSpin = "while (((volatile GLOBAL float *)x)[1] < 1e9f) {}";

struct GpuBench : WorkerEnvironment {
  std::unique_ptr<Backend> backend;
  Target target;
  Kernel kernel = row_sums();
  MeasureOptions options;

  static Kernel row_sums() {
    return kernel_of("in X: f32[300, 100]\nout Y: f32[300]\nY[i] = sum(j < 100: X[i, j])");
  }
  // Its tensors are large enough to be examined on the device.
  static Kernel triple() {
    return kernel_of("in X: f32[250001]\nout Y: f32[250001]\nY[i] = 3 * X[i]");
  }

  void open(const LocalDevice& device) {
    backend = open_backend(device);
    target = device.target;
  }

  // Each body becomes one launch of 320 threads, which it counts as `i`.
  Program program(const std::vector<std::string>& bodies) const {
    const bool cuda = target.kind == DeviceKind::cuda;
    Program made{cuda ? "#define GLOBAL\n" : "#define GLOBAL __global\n", 256};
    for (const std::string& body : bodies) {
      const std::string name = fmt::format("step{}", made.launches.size());
      made.source += fmt::format(
          "{} void {}(GLOBAL float *x, GLOBAL float *y, GLOBAL float *scratch) {{\n"
          "  const int i = {};\n  {}\n}}\n",
          cuda ? "extern \"C\" __global__" : "__kernel", name,
          cuda ? "blockIdx.x * blockDim.x + threadIdx.x" : "get_global_id(0)", body);
      made.launches.push_back({name, 5, 64});
    }
    return made;
  }

  // The row sums are prepared, and a grid of 3 x 2 x ceil(300 / 96) blocks copies them out. It
  // stores past the prepared memory if that is too small.
  Program prepared_program(int64_t prepared_bytes) const {
    const bool cuda = target.kind == DeviceKind::cuda;
    const std::string source = fmt::format(
        "#define PARAMETERS {1} float *x, {1} float *out, {1} float *scratch, {1} float *y, long "
        "n\n"
        "#define AT(axis, number) ({2})\n"
        "{0} void sum(PARAMETERS) {{ const int i = AT(x, 0); {3} }}\n"
        "{0} void copy(PARAMETERS) {{\n"
        "  const int i = AT(x, 0) + 12 * (AT(y, 1) + 4 * AT(z, 2));\n"
        "  if (i < n) out[i] = y[i];\n}}\n",
        cuda ? "extern \"C\" __global__" : "__kernel", cuda ? "" : "__global",
        cuda ? "blockIdx.axis * blockDim.axis + threadIdx.axis" : "get_global_id(number)",
        kRowSums);
    return {.source = source,
            .launches = {{.function = "sum", .blocks = 5, .threads = 64, .prepares = true},
                         {.function = "copy",
                          .grid = {{3, 4}, {2, 2}, {.threads = 2, .per_block = 96}}}},
            .prepared_bytes = prepared_bytes,
            .scalars = {300}};
  }

  std::vector<Program> programs(const std::vector<std::string>& bodies) const {
    std::vector<Program> all;
    all.reserve(bodies.size());
    for (const std::string& body : bodies) all.push_back(program({body}));
    return all;
  }

  Measurements measure_programs(const std::vector<Program>& all) {
    return backend->measure(kernel, target, all, options);
  }
  Measurements measure(const std::vector<std::string>& bodies) {
    return measure_programs(programs(bodies));
  }
};

}  // namespace kerntune::testing
