// The OpenCL back end on PoCL and on oclgrind.
#include "tests/catch.h"
#include "tests/support/devices.h"
#include "tests/unit/worker_gpu/gpu_bench.h"
#include "worker/device/arithmetic.h"

namespace kerntune::testing {
namespace {

using namespace std::chrono_literals;

struct PoclBench : GpuBench {
  PoclEnvironment pocl;
  LocalDevice device = find_device("opencl");
  PoclBench() { open(device); }
};

TEST_CASE_METHOD(PoclBench, "PoCL ranks after the CPU, and shares its lock") {
  const ScopedVariable no_cuda("KERNTUNE_CUDA_DRIVER", folder.file("absent.so"));
  const std::vector<LocalDevice> devices = survey_devices().devices;
  REQUIRE(devices.size() == 2);
  CHECK(devices[0].name == "cpu");
  CHECK(devices[1].name == "opencl:0");
  CHECK(devices[1].identity == devices[0].identity);
  CHECK(target.cache == CacheMode::warm);
  CHECK(target.flags.back() == "-cl-fp32-correctly-rounded-divide-sqrt");
  CHECK(target.limits.block_threads > 256);
}

TEST_CASE_METHOD(WorkerEnvironment, "a machine without OpenCL says why") {
  const ScopedVariable no_vendors("OCL_ICD_VENDORS", folder.path());
  CHECK_THROWS_WITH(find_device("opencl"), has_text("opencl: no device"));
  const ScopedVariable no_loader("KERNTUNE_OPENCL", folder.file("absent.so"));
  CHECK_THROWS_WITH(find_device("opencl"), has_text("absent.so was not found"));
}

TEST_CASE_METHOD(PoclBench,
                 "an OpenCL program may have a prepare step, scalars and a grid of three axes") {
  CHECK(outcomes(measure_programs({prepared_program(1200), prepared_program(1184)})) ==
        Names{"ok", "out_of_bounds"});
}

TEST_CASE_METHOD(PoclBench, "each planted OpenCL fault gets its outcome") {
  std::vector<Program> all =
      programs({kRowSums, kRowSums + "if (i == 7) y[i] += 1;", "if (i >= 150) return;" + kRowSums,
                kRowSums + "y[300] = 0;", "not OpenCL", kRowSums, kRowSums, kSpin,
                "*(GLOBAL int *)8 = i;", kRowSums});
  all[5].launches[0].threads = 1 << 20;
  all[6].scratch_bytes = int64_t{1} << 50;
  const Measurements results = measure_programs(all);
  // None is called slow for the time that PoCL takes to compile it on its first launch.
  CHECK(outcomes(results) == Names{"ok", "wrong_result", "incomplete", "out_of_bounds",
                                   "compile_error", "crash", "crash", "too_slow", "crash", "ok"});
  CHECK_THAT(result_at(results, 1).message, has_text("Y[7]"));
  CHECK_THAT(result_at(results, 4).message, has_text("undeclared"));
  CHECK_THAT(result_at(results, 5).message, has_text("CL_INVALID_WORK_GROUP_SIZE"));
  CHECK(result_at(results, 9).time_ms > 0);

  options.trial_timeout = 500ms;
  CHECK(outcomes(measure({kSpin})) == Names{"timeout"});
}

TEST_CASE_METHOD(PoclBench,
                 "the path of an OpenCL GPU runs from binaries, and checks on the device") {
  device.identity = "apart-from-the-host";
  open(device);
  kernel = triple();
  target.cache = CacheMode::cold;
  const std::string gap = "for (int j = i; j < 250001; j += 320) if (j != 177777) y[j] = 3 * x[j];";
  const Measurements results = measure_programs(
      {program({gap, "if (i == 0) y[177777] = 3 * x[177777];"}), program({gap}), program({"?"})});
  CHECK(outcomes(results) == Names{"ok", "incomplete", "compile_error"});
  CHECK(result_at(results, 0).time_ms > 0);
}

TEST_CASE_METHOD(GpuBench, "under oclgrind, a missing barrier is reported") {
  const Oclgrind oclgrind;
  open(find_device("opencl"));
  kernel = kernel_of("in X: f32[64]\nout Y: f32[64]\nY[i] = X[63 - i]");
  options.check_only = true;
  const auto reverse = [&](const std::string& barrier) {
    Program made = program({"__local float t[64]; t[i] = x[i];" + barrier + "y[i] = t[63 - i];"});
    made.launches[0].blocks = 1;
    return measure_programs({made});
  };
  CHECK(outcomes(reverse("barrier(CLK_LOCAL_MEM_FENCE);")) == Names{"ok"});
  CHECK(oclgrind.reports().empty());
  reverse("");
  CHECK_THAT(oclgrind.reports(), has_text("data race"));
}

}  // namespace
}  // namespace kerntune::testing
