// The CUDA back end against the test double of the driver.
#include <future>
#include <thread>

#include "tests/catch.h"
#include "tests/fake_cuda/fake_cuda.h"
#include "tests/support/devices.h"
#include "tests/unit/worker_gpu/gpu_bench.h"
#include "tuner/base/error.h"
#include "worker/device/device_lock.h"
#include "worker/gpu/nvrtc.h"

namespace kerntune::testing {
namespace {

using namespace std::chrono_literals;

struct CudaBench : GpuBench {
  FakeCuda cuda{{.memory_bytes = 16 << 20}};
  CudaBench() { open(find_device("cuda")); }
};

std::string cuda_notes() {
  const DeviceSurvey survey = survey_devices(DeviceKind::cuda);
  CHECK(survey.devices.empty());
  return fmt::to_string(fmt::join(survey.notes, "\n"));
}

TEST_CASE_METHOD(WorkerEnvironment, "a CUDA device's target holds what the driver reports") {
  const FakeCuda cuda({.capability = 86});
  const LocalDevice device = find_device("");
  CHECK(device.name == "cuda:0");
  CHECK(device.target.model == "Test double sm_86");
  CHECK(device.target.flags == generic_cuda(86).flags);
  CHECK(device.target.cache == CacheMode::cold);
  CHECK(device.target.limits.shared_bytes == 99 << 10);
  CHECK(device.target.limits.compute_units == 4);
  CHECK_THAT(device.target.compiler, has_text("nvrtc "));
  CHECK(device.target.driver == "CUDA 13.0");
}

TEST_CASE_METHOD(GpuBench, "a GPU keeps its lock whatever CUDA_VISIBLE_DEVICES calls it") {
  const FakeCuda cuda({.devices = 3});
  const std::vector<LocalDevice> all = survey_devices(DeviceKind::cuda).devices;
  REQUIRE(all.size() == 3);
  CHECK(all[0].identity != all[2].identity);

  const ScopedVariable visible("CUDA_VISIBLE_DEVICES", "2,0");
  CHECK(find_device("cuda:0").identity == all[2].identity);
  open(all[1]);
  backend->release();  // Ends the survey's process, which still sees it.
  CHECK_THROWS_WITH(measure({kRowSums}), has_text("no longer visible"));

  open(find_device("cuda:0"));
  const DeviceLock other_gpu(all[0].identity, Seconds(0), {});
  const DeviceLock cpu("cpu", Seconds(0), {});
  options.on_result = [&](size_t, const Measurement&) {
    CHECK_THROWS_WITH(DeviceLock(all[2].identity, Seconds(0), {}), has_text("in use"));
  };
  CHECK(outcomes(measure({kRowSums})) == Names{"ok"});
}

TEST_CASE_METHOD(WorkerEnvironment, "a machine without CUDA says why, and keeps its CPU") {
  const FakeCuda cuda;
  SECTION("no driver") {
    const ScopedVariable driver("KERNTUNE_CUDA_DRIVER", folder.file("absent.so"));
    const ScopedVariable opencl("KERNTUNE_OPENCL", folder.file("absent.so"));
    CHECK_THAT(cuda_notes(), has_text("cuda: no driver") && has_text("absent.so was not found"));
    CHECK_THROWS_AS(open_backend("cuda"), InputError);
    CHECK(find_device("").name == "cpu");
    CHECK(survey_devices().devices.size() == 1);
    CHECK(survey_devices(DeviceKind::cpu).notes.empty());
  }
  SECTION("no NVRTC") {
    const ScopedVariable nvrtc("KERNTUNE_NVRTC", folder.file("absent.so"));
    CHECK_THAT(cuda_notes(), has_text("no NVRTC") && has_text("KERNTUNE_NVRTC"));
  }
  SECTION("no visible device") {
    const ScopedVariable visible("CUDA_VISIBLE_DEVICES", "");
    CHECK_THAT(cuda_notes(), has_text("CUDA_VISIBLE_DEVICES"));
  }
  SECTION("a driver that does not start") {
    const FakeCuda broken({.init_error = 803});
    CHECK_THAT(cuda_notes(), has_text("cuInit gave CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"));
  }
}

TEST_CASE_METHOD(CudaBench,
                 "a CUDA program may have a prepare step, scalars and a grid of three axes") {
  CHECK(outcomes(measure_programs({prepared_program(1200), prepared_program(1184)})) ==
        Names{"ok", "out_of_bounds"});
}

TEST_CASE_METHOD(CudaBench, "a sticky fault in candidate 3 of 10 is blamed on that one alone") {
  std::vector<std::string> bodies(10, kRowSums);
  bodies[2] += "y[1 << 28] = 0;";
  Names expected(10, "ok");
  expected[2] = "out_of_bounds";
  const Measurements results = measure(bodies);
  CHECK(outcomes(results) == expected);
  CHECK_THAT(result_at(results, 2).message, has_text("CUDA_ERROR_ILLEGAL_ADDRESS"));
  CHECK(result_at(results, 3).time_ms > 0);
}

TEST_CASE_METHOD(CudaBench, "each planted CUDA fault gets its outcome") {
  options.check_only = true;
  const auto expect = [&](const Program& faulty, const char* outcome, const char* message) {
    CAPTURE(faulty.source);
    const Measurements results = measure_programs({faulty, program({kRowSums})});
    CHECK(outcomes(results) == Names{outcome, "ok"});
    CHECK_THAT(result_at(results, 0).message, has_text(message));
  };
  expect(program({"not CUDA"}), "compile_error", "error");
  expect(program({"__trap();"}), "crash", "CUDA_ERROR_LAUNCH_FAILED");
  expect(program({kRowSums + "y[-1] = 0;"}), "out_of_bounds", "wrote outside Y");
  expect(program({kRowSums + "scratch[64] = 0;"}), "out_of_bounds", "scratch");
  expect(program({kRowSums + "x[5] = 9;"}), "out_of_bounds", "input X");
  expect(program({kRowSums + "y[i] += 0 * x[30000];"}), "wrong_result", "nan");

  Program altered = program({kRowSums});
  altered.launches[0].threads = 2048;
  expect(altered, "crash", "cuLaunchKernel gave CUDA_ERROR_INVALID_VALUE");
  altered.launches[0] = {"absent"};
  expect(altered, "compile_error", "CUDA_ERROR_NOT_FOUND");
  altered = program({kRowSums});
  altered.scratch_bytes = 32 << 20;
  expect(altered, "crash", "scratch do not fit");
}

TEST_CASE_METHOD(CudaBench, "a CUDA kernel that never ends is killed") {
  CHECK(outcomes(measure({kRowSums, kSpin})) == Names{"ok", "too_slow"});
  options.trial_timeout = 1s;
  options.check_only = true;
  CHECK(outcomes(measure({kSpin, kRowSums})) == Names{"timeout", "ok"});

  std::stop_source source;
  std::jthread stopper;
  options = {.check_only = true, .trial_timeout = 1h, .stop = source.get_token()};
  options.on_result = [&](size_t, const Measurement&) {
    stopper = std::jthread([&] {
      std::this_thread::sleep_for(100ms);
      source.request_stop();
    });
  };
  CHECK(outcomes(measure({kRowSums, kSpin})) == Names{"ok", "unmeasured"});
}

TEST_CASE_METHOD(CudaBench, "test data that does not fit on the GPU fails the kernel alone") {
  options.check_only = true;
  kernel = kernel_of("in X: f32[3000000]\nout Y: f32[]\nY[] = X[0]");
  CHECK_THROWS_AS(measure({kRowSums}), KernelError);
  CHECK_THROWS_WITH(measure({kRowSums}), has_text("CUDA_ERROR_OUT_OF_MEMORY"));
  kernel = row_sums();
  CHECK(outcomes(measure({kRowSums})) == Names{"ok"});
}

TEST_CASE_METHOD(CudaBench, "one runner serves kernel after kernel, and frees what each held") {
  const std::string counting =
      script("runner", "echo >> \"$0.starts\"\nexec " KERNTUNE_BIN_DIR "/kerntune-runner\n");
  const ScopedVariable counted("KERNTUNE_RUNNER", counting);
  options.check_only = true;
  // Two of these do not fit at once.
  for (const int size : {1'300'000, 1'300'001, 1'300'000}) {
    kernel = kernel_of(fmt::format("in X: f32[{}]\nout Y: f32[]\nY[] = X[1234567]", size));
    CHECK(outcomes(measure({"if (i == 0) *y = x[1234567];"})) == Names{"ok"});
  }
  // The survey's process runs them all. One other compiles, and one keeps the GPU awake.
  CHECK(read_text(counting + ".starts") == "\n\n");
}

TEST_CASE_METHOD(CudaBench, "a GPU is woken once, also if a runner crashes or is given up") {
  CHECK(outcomes(measure({kRowSums, "__trap();", kRowSums + ";"})).size() == 3);
  backend->free_device();
  CHECK(outcomes(measure({kRowSums})) == Names{"ok"});
  CHECK(cuda.wakes() == 1);
  backend->release();
  CHECK(outcomes(measure({kRowSums})) == Names{"ok"});
  CHECK(cuda.wakes() == 2);
}

TEST_CASE_METHOD(GpuBench, "two workers share a GPU in exclusive-process mode") {
  const FakeCuda cuda({.exclusive = true});
  open(find_device("cuda"));
  const auto other = open_backend("cuda");
  CHECK(outcomes(measure({kRowSums})) == Names{"ok"});
  // The other takes the lock, and waits for the context until this one comes to wait for the lock.
  auto waiting = std::async(std::launch::async, [&] {
    Measurements results = other->measure(kernel, target, programs({kRowSums}), options);
    other->free_device();
    return results;
  });
  while (waiting.wait_for(0s) != std::future_status::ready) {
    CHECK(outcomes(measure({kRowSums})) == Names{"ok"});
  }
  CHECK(outcomes(waiting.get()) == Names{"ok"});
}

TEST_CASE_METHOD(CudaBench, "a branch that range() never reaches is checked on a GPU") {
  kernel = kernel_of("in X: f32[250001]\nout Y: f32[250001]\nY[i] = minimum(X[i], 6)");
  const std::string each = "for (int j = i; j < 250001; j += 320) y[j] = ";
  options.check_only = true;
  CHECK(outcomes(measure({each + "x[j];", each + "fminf(x[j], 6);"})) ==
        Names{"wrong_result", "ok"});
}

TEST_CASE_METHOD(CudaBench, "large tensors are checked whole on the device") {
  kernel = triple();
  options.check_only = true;
  const std::string once = "if (i == 177777 % 320) ";
  const Measurements results =
      measure({kTriple, "for (int j = i; j < 250001; j += 320) if (j != 177777) y[j] = 3 * x[j];",
               kTriple + once + "y[177777] = __int_as_float(0x7f800000);",
               kTriple + once + "x[177777] = 7;", kTriple + "if (i == 0) y[0] += 1;"});
  CHECK(outcomes(results) ==
        Names{"ok", "incomplete", "wrong_result", "out_of_bounds", "wrong_result"});
  CHECK_THAT(result_at(results, 1).message, has_text("Y[177777]"));

  const std::string wrong = kTriple + once + "y[177777] += 1;";
  CHECK(outcomes(measure({wrong})) == Names{"ok"});
  options = {.budget = 0s};
  CHECK(outcomes(backend->race(kernel, target, programs({kTriple, wrong}), options)) ==
        Names{"ok", "wrong_result"});
}

TEST_CASE_METHOD(CudaBench, "the device finds one unwritten element of any type") {
  options.check_only = true;
  for (const auto& [type, c_type] :
       {std::pair("u8", "unsigned char"), {"f16", "short"}, {"i32", "int"}, {"f64", "double"}}) {
    CAPTURE(type);
    kernel = kernel_of(fmt::format("in X: f32[1]\nout Y: {}[270001]\nY[i] = 0", type));
    const std::string zero = fmt::format(
        "for (int j = i; j < 270001; j += 320) if (j != 177777) (({} *)y)[j] = 0;", c_type);
    CHECK(outcomes(measure({zero})) == Names{"incomplete"});
  }
}

TEST_CASE_METHOD(CudaBench, "launches run in order, on restored data, warm or cold") {
  kernel = kernel_of("in X: f32[64]\ninout Y: f32[64]\nY[i] = Y[i] + X[63 - i]");
  Program two = program({"if (i < 64) scratch[i] = x[i];",
                         "if (i < 64) { if (y[i] > 1) __trap(); y[i] += scratch[63 - i]; }"});
  // This takes the function's consent.
  two.launches[1].shared_bytes = 100 << 10;
  for (const CacheMode cache : {CacheMode::warm, CacheMode::cold}) {
    target.cache = cache;
    const Measurement result = result_at(measure_programs({two}), 0);
    CHECK(result.message.empty());
    CHECK(result.runs >= 1);
  }
}

TEST_CASE_METHOD(CudaBench, "a candidate that spills is dropped only if it may be skipped") {
  Program spilling = program({kRowSums});
  spilling.source.insert(0, kSpillPragma);
  options.check_only = true;
  CHECK(outcomes(measure_programs({spilling})) == Names{"ok"});
  options.may_skip = true;
  const Measurements results = measure_programs({spilling, program({kRowSums})});
  CHECK(outcomes(results) == Names{"too_slow", "ok"});
  CHECK_THAT(result_at(results, 0).message, has_text("spills"));
}

TEST_CASE_METHOD(CudaBench,
                 "factors cut to TF32 pass only if asked for, and no dropped term does") {
  kernel = kernel_of(
      "in X: f32[300, 100]\nout Y: f32[300]\nY[i] = sum(j < 100: X[i, j] * X[i, 99 - j])");
  options.check_only = true;
  const auto dot = [](int terms) {
    return fmt::format(
        "auto cut = [](float a) {{ return __uint_as_float((__float_as_uint(a) + 0x1000) & "
        "~0x1fff); }};"
        "if (i >= 300) return; y[i] = 0;"
        "for (int j = 0; j < {}; ++j) y[i] += cut(x[i * 100 + j]) * cut(x[i * 100 + 99 - j]);",
        terms);
  };
  CHECK(outcomes(measure({dot(100)})) == Names{"wrong_result"});
  target.tf32 = true;
  const Measurements results = measure({dot(100), dot(99)});
  CHECK(outcomes(results) == Names{"ok", "wrong_result"});
  CHECK_THAT(result_at(results, 1).message, has_text("exact"));
}

// A toolkit's NVRTC goes first, so the double poses as the oldest version, which none here has.
TEST_CASE_METHOD(WorkerEnvironment, "NVRTC is found in pip's wheels") {
  const std::string layout = GENERATE("cu13", "cuda_nvrtc");
  const std::filesystem::path lib = folder.path() / "nvidia" / layout / "lib";
  std::filesystem::create_directories(lib);
  std::filesystem::copy_file(FakeCuda::nvrtc_path(), lib / "libnvrtc.so.11.2");
  const ScopedVariable unnamed("KERNTUNE_NVRTC", "");
  const ScopedVariable packages("PYTHONPATH", folder.path());
  const Nvrtc nvrtc(/*newest_major=*/11);
  CHECK_THAT(read_text("/proc/self/maps"), has_text(lib.string()));
}

}  // namespace
}  // namespace kerntune::testing
