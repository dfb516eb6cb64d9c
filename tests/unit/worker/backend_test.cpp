// Hand-written candidates, right and wrong, through the real compiler and runner.
#include "worker/device/backend.h"

#include <fmt/format.h>

#include <csignal>
#include <thread>

#include "tests/catch.h"
#include "tests/support/devices.h"
#include "tests/support/worker_environment.h"
#include "tuner/base/error.h"
#include "worker/device/host_limits.h"

namespace kerntune {
namespace {

using namespace std::chrono_literals;
using testing::kernel_of;

struct Bench : testing::WorkerEnvironment {
  std::unique_ptr<Backend> backend = open_backend("cpu");
  Kernel kernel;
  std::string parameters;
  MeasureOptions options;

  void define(const std::string& body, const std::string& c_parameters) {
    kernel = kernel_of(body);
    parameters = c_parameters;
  }

  void define_row_sums() {
    define("in X: f32[300, 100]\nout Y: f32[300]\nY[i] = sum(j < 100: X[i, j])",
           "const float *x, float *y");
  }

  std::vector<Program> programs(const std::vector<std::string>& bodies) const {
    std::vector<Program> all;
    all.reserve(bodies.size());
    for (const std::string& body : bodies) {
      all.push_back({"#define FOR(i, n) for (long i = 0; i < (n); ++i)\nstatic void kt_kernel(" +
                         parameters + ", void *scratch) {\n" + body + "\n}\n",
                     256});
    }
    return all;
  }

  Measurements measure(const std::vector<std::string>& bodies) {
    return backend->measure(kernel, backend->target(), programs(bodies), options);
  }
  Measurements race(const std::vector<std::string>& bodies) {
    return backend->race(kernel, backend->target(), programs(bodies), options);
  }
};

using Names = std::vector<std::string>;

Names outcomes(const Measurements& results) {
  Names names;
  for (const auto& result : results) {
    names.emplace_back(result ? name_of(result->outcome) : "unmeasured");
  }
  return names;
}

Measurement only(const Measurements& results) { return results.at(0).value_or(Measurement{}); }

const std::string kRowSums = "FOR(i, 300) { y[i] = 0; FOR(j, 100) y[i] += x[i * 100 + j]; }";
const std::string kSpin = "for (volatile int spin = 1; spin;) {}";

TEST_CASE_METHOD(Bench, "a prepare step runs for each data set, and its memory is guarded") {
  define_row_sums();
  const auto program = [](int64_t prepared_bytes, uint64_t rows) {
    return Program{.source = R"(
      #define PARAMETERS const float *x, float *y, void *scratch, float *sums, long rows
      static void kt_prepare(PARAMETERS) {
        for (int i = 0; i < 300; ++i) sums[i] = 0;
        for (int i = 0; i < 30000; ++i) sums[i / 100] += x[i];
        for (int i = 0; i < 300; ++i) y[i] = sums[i];  // Must not count as the kernel's work.
      }
      static void kt_kernel(PARAMETERS) { for (long i = 0; i < rows; ++i) y[i] = sums[i]; })",
                   .prepared_bytes = prepared_bytes,
                   .scalars = {rows}};
  };
  const std::vector<Program> all{program(1200, 300), program(1200, 299), program(1184, 300)};
  CHECK(outcomes(backend->measure(kernel, backend->target(), all, options)) ==
        Names{"ok", "incomplete", "out_of_bounds"});
}

TEST_CASE_METHOD(Bench, "a fault at one run-time size is caught at the ends and beside tiles") {
  const int64_t size = GENERATE(33, 39, 40, 41, 128);
  define("size T = range(33, 128)\nin X: f32[T]\nout Y: f32[T]\nY[i] = X[i]", "");
  const auto program = [](int64_t faulty) {
    return Program{.source = fmt::format(R"(
      static void kt_kernel(const float *x, float *y, void *scratch, long n) {{
        for (long i = 0; i < n + (n == {}); ++i) y[i] = x[i % n];
      }})",
                                         faulty),
                   .scalars = {73},
                   .tiles = {8}};
  };
  const std::vector<Program> all{program(size), program(0)};
  const Measurements results = backend->measure(kernel, backend->target(), all, options);
  CHECK(outcomes(results) == Names{"out_of_bounds", "ok"});
  CHECK_THAT(only(results).message, has_text(fmt::format("at T={}:", size)));
}

TEST_CASE_METHOD(Bench, "each planted fault gets its outcome, and the next candidate is measured") {
  const auto [body, outcome, message] = GENERATE(table<std::string, std::string, std::string>({
      {"*(volatile int *)0 = 1;", "crash", "signal 11"},
      {"__builtin_abort();", "crash", "signal 6"},
      {"__builtin_exit(0);", "crash", "exited"},
      {"volatile char deep[1 << 28]; FOR(i, 1 << 28) deep[(1 << 28) - 1 - i] = 1;", "crash", ""},
      {kSpin, "timeout", "trial timeout of 1 s; --trial-timeout"},
      {kRowSums + "y[7] = __builtin_nanf(\"\");", "wrong_result", "Y[7] is nan"},
      {"FOR(i, 150) { y[i] = 0; FOR(j, 100) y[i] += x[i * 100 + j]; }", "incomplete", "Y[150]"},
      {kRowSums + "y[300] = 0;", "out_of_bounds", "outside Y"},
      {kRowSums + "y[-1] = 0;", "out_of_bounds", "outside Y"},
      {kRowSums + "y[100000] = 0;", "out_of_bounds", "outside Y"},
      {kRowSums + "((char *)scratch)[256] = 0;", "out_of_bounds", "scratch"},
      {kRowSums + "((char *)scratch)[-1] = 0;", "out_of_bounds", "scratch"},
      {kRowSums + "(void)((volatile float *)x)[30001];", "out_of_bounds", "outside X"},
      {kRowSums + "(void)((volatile float *)x)[-1];", "out_of_bounds", "outside X"},
      {kRowSums + "((volatile float *)x)[5] = x[5];", "out_of_bounds", "input X"},
      {kRowSums + "y[9] += *(float *)scratch;", "wrong_result", "Y[9]"},
      {"FOR(i, 300) FOR(j, 100) y[i] += x[i * 100 + j];", "wrong_result", "Y["},
      {kRowSums + "y[123] -= x[12399];", "wrong_result", "Y[123]"},
      {kRowSums + "if ((long)x % 16) y[0] += 1;", "wrong_result", "exact"},
      {"this is not C", "compile_error", "kernel.c:3"},
      {"void missing(void); missing();", "compile_error", "missing"},
  }));
  CAPTURE(body);
  define_row_sums();
  if (outcome == "timeout") options.trial_timeout = 1s;
  const Measurements results = measure({body, kRowSums});
  CHECK(outcomes(results) == Names{outcome, "ok"});
  CHECK_THAT(only(results).message, has_text(message));
  CHECK(results[1].value_or(Measurement{}).time_ms > 0);
}

TEST_CASE_METHOD(Bench, "dropped terms show in a sum of 16 million") {
  define("in X: f32[4096, 4096]\nout Y: f32[]\nY[] = sum(i < 4096, j < 4096: X[i, j])",
         "const float *x, float *y");
  options.check_only = true;
  const auto sum = [](const std::string& kept) {
    return "float s = 0; FOR(i, 1 << 24) if (" + kept + ") s += x[i]; *y = s;";
  };
  CHECK(outcomes(measure({sum("1"), sum("i != 9999999"), sum("i / 16 != 77777")})) ==
        Names{"ok", "wrong_result", "wrong_result"});
}

TEST_CASE_METHOD(Bench, "a max or min that misses either end, or starts from 0, is wrong") {
  const std::string op = GENERATE("max", "min");
  define("in X: f32[200003] range(-9, -1)\nout Y: f32[]\nY[] = " + op + "(i < 200003: X[i])",
         "const float *x, float *y");
  options.check_only = true;
  const auto fold = [&](const std::string& start, const std::string& kept) {
    return "float m = " + start + "; FOR(i, 200003) if (" + kept + " && x[i] " +
           (op == "max" ? ">" : "<") + " m) m = x[i]; *y = m;";
  };
  CHECK(outcomes(measure({fold("x[5]", "1"), fold("x[5]", "i < 200000"), fold("x[5]", "i > 0"),
                          fold("0", "1")})) ==
        Names{"ok", "wrong_result", "wrong_result", op == "max" ? "wrong_result" : "ok"});
}

TEST_CASE_METHOD(Bench, "a long sum that drifts is wrong") {
  define("in X: f32[4096] range(0.1, 0.1)\nout Y: f32[]\nY[] = sum(i < 1024, j < 4096: X[j])",
         "const float *x, float *y");
  options.check_only = true;
  const std::string sum = " s = 0; FOR(i, 1024) FOR(j, 4096) s += x[j]; *y = s;";
  CHECK(outcomes(measure({"double" + sum, "float" + sum})) == Names{"ok", "wrong_result"});
}

TEST_CASE_METHOD(Bench, "a fault in a branch that range() never reaches is found") {
  define("in X: f32[1000]\nin Z: f32[1000]\nout Y: f32[1000]\nY[i] = where(X[i] > 5, 9, Z[i])",
         "const float *x, const float *z, float *y");
  const std::string right = "FOR(i, 1000) y[i] = x[i] > 5 ? 9 : z[i];";
  const std::vector<std::string> all{right, "FOR(i, 1000) y[i] = z[i];",
                                     "FOR(i, 1000) y[i] = x[i] >= 5 ? 9 : z[i];",
                                     right + "if (x[7] > 1 || x[8] > 1) *(float *)x = 0;", right};
  const Names expected{"ok", "wrong_result", "wrong_result", "out_of_bounds", "ok"};
  CHECK(outcomes(measure(all)) == expected);
  CHECK(outcomes(race(all)) == expected);
}

TEST_CASE_METHOD(Bench, "an argmax that finds no match is wrong") {
  define(
      "in X: f32[500, 37]\ntmp M: f32[500]\nout I: i32[500]\n"
      "M[i] = max(j < 37: tanh(X[i, j] * 0.1))\n"
      "I[i] = min(j < 37: where(tanh(X[i, j] * 0.1) == M[i], j, 37))",
      "const float *x, int *y");
  options.check_only = true;
  const std::string right =
      "FOR(i, 500) { y[i] = 0; FOR(j, 37) if (x[i * 37 + j] > x[i * 37 + y[i]]) y[i] = j; }";
  CHECK(outcomes(measure({right, "FOR(i, 500) y[i] = 37;", right + "y[123] = 37;"})) ==
        Names{"ok", "wrong_result", "wrong_result"});
}

TEST_CASE_METHOD(Bench, "a result that equals the poison is not blamed, but one gap is found") {
  define("in X: u8[2000000] range(0, 255)\nout Y: u8[2000000]\nY[i] = X[i]",
         "const unsigned char *x, unsigned char *y");
  options.check_only = true;
  CHECK(outcomes(measure(
            {"FOR(i, 2000000) y[i] = x[i];", "FOR(i, 2000000) if (i != 1234567) y[i] = x[i];"})) ==
        Names{"ok", "incomplete"});
}

TEST_CASE_METHOD(Bench, "every run of an in-place kernel starts from the test data") {
  define("inout X: f32[1001]\nX[i] = 2 * X[i] + 1", "float *x");
  const std::string right = "FOR(i, 1001) { if (x[i] > 1) __builtin_trap(); x[i] = 2 * x[i] + 1; }";
  CHECK(outcomes(measure({right, "FOR(i, 1000) x[i] = 2 * x[i] + 1;"})) ==
        Names{"ok", "wrong_result"});
}

TEST_CASE_METHOD(Bench, "a race finds one wrong element that sampling missed") {
  define("in X: f32[3000000]\nout Y: f32[3000000]\nY[i] = 3 * X[i]", "const float *x, float *y");
  const std::string right = "FOR(i, 3000000) y[i] = 3 * x[i];";
  const std::string wrong = right + "y[1777777] += 1;";
  options.budget = 0s;
  CHECK(outcomes(measure({wrong})) == Names{"ok"});
  CHECK(outcomes(measure({right + "y[1777777] = __builtin_inff();"})) == Names{"wrong_result"});
  CHECK(outcomes(race({right, "__builtin_trap();", wrong, right + ";"})) ==
        Names{"ok", "crash", "wrong_result", "ok"});
  const Measurements results = race({wrong, right});
  CHECK(outcomes(results) == Names{"wrong_result", "ok"});
  CHECK_THAT(only(results).message, has_text("Y[1777777]"));

  // So does any trial that would become the best, since it may be served before a race.
  options.budget.reset();
  options.reference = programs({right})[0];
  CHECK(outcomes(measure({wrong, right + ";"})) == Names{"wrong_result", "ok"});
}

TEST_CASE_METHOD(Bench, "a race accepts finalists that differ only in rounding") {
  define_row_sums();
  const std::string backwards =
      "_Pragma(\"omp parallel for num_threads(2)\")"
      "FOR(i, 300) { y[i] = 0; FOR(j, 100) y[i] += x[i * 100 + 99 - j]; }";
  const Measurements results = race({kRowSums, backwards, "not C"});
  CHECK(outcomes(results) == Names{"ok", "ok", "compile_error"});
  CHECK(only(results).time_ms > 0);
  CHECK(only(results).runs > 1);
}

TEST_CASE_METHOD(Bench, "a candidate far slower than the best is stopped") {
  define_row_sums();
  CHECK(outcomes(measure({kRowSums, kSpin})) == Names{"ok", "too_slow"});
  options.best_ms = 0.01;
  CHECK(outcomes(measure({kSpin})) == Names{"too_slow"});
}

TEST_CASE_METHOD(Bench, "threads are pinned only if they fill the machine") {
  define_row_sums();
  unsetenv("OMP_PROC_BIND");
  const auto require_pinned = programs(
      {"char *getenv(const char *); if (!getenv(\"OMP_PROC_BIND\")) __builtin_trap();" + kRowSums});
  Target target = backend->target();
  target.threads = allowed_cores();
  CHECK(outcomes(backend->measure(kernel, target, require_pinned, options)) == Names{"ok"});
  ++target.threads;
  CHECK(outcomes(backend->measure(kernel, target, require_pinned, options)) == Names{"crash"});
}

TEST_CASE_METHOD(Bench, "a cold target is timed too, and a mere check is not") {
  define_row_sums();
  Target cold = backend->target();
  cold.cache = CacheMode::cold;
  CHECK(only(backend->measure(kernel, cold, programs({kRowSums}), options)).time_ms > 0);
  options.check_only = true;
  const Measurements results = measure({kRowSums});
  CHECK(outcomes(results) == Names{"ok"});
  CHECK(only(results).runs == 0);
}

TEST_CASE_METHOD(Bench, "a spent budget still measures the first candidate") {
  define_row_sums();
  options.budget = 0s;
  CHECK(outcomes(measure({kRowSums, kRowSums + ";"})) == Names{"ok", "unmeasured"});
}

TEST_CASE_METHOD(Bench, "a stop ends a trial that would never end, and keeps earlier results") {
  define_row_sums();
  std::stop_source source;
  std::jthread stopper;
  options.stop = source.get_token();
  options.check_only = true;
  options.trial_timeout = 1h;
  options.on_result = [&](size_t, const Measurement&) {
    stopper = std::jthread([&] {
      std::this_thread::sleep_for(100ms);
      source.request_stop();
    });
  };
  CHECK(outcomes(measure({kRowSums, kSpin})) == Names{"ok", "unmeasured"});
  options = {};
  CHECK(outcomes(measure({kRowSums})) == Names{"ok"});
}

TEST_CASE_METHOD(Bench, "the machine's failures are errors, not outcomes") {
  define_row_sums();
  SECTION("a compiler without OpenMP") {
    const testing::ScopedVariable compiler("KERNTUNE_CC",
                                           script("cc", "echo 'cannot find -lgomp' >&2\nexit 1\n"));
    CHECK_THROWS_WITH(measure({kRowSums}), has_text("OpenMP") && has_text("-lgomp"));
  }
  SECTION("a disk that fills up") {
    const std::string limit = GENERATE("echo 'ld: No space left on device' >&2; exit 1",
                                       "ulimit -f 40; exec 2>/dev/null");
    const testing::ScopedVariable compiler("KERNTUNE_CC", script("cc", limit + "\ncc \"$@\"\n"));
    CHECK_THROWS_AS(race({"static volatile char big[50000] = {1}; (void)big[1];" + kRowSums}),
                    Error);
  }
  SECTION("threads that cannot start, or have no stack") {
    const auto [size, cause] = GENERATE(table<std::string, std::string>(
        {{"1000000G", "Thread creation failed"}, {"16K", "signal 11"}}));
    const testing::ScopedVariable stack("OMP_STACKSIZE", size);
    Target target = backend->target();
    target.threads = 2;
    const auto all =
        programs({kRowSums,
                  "_Pragma(\"omp parallel num_threads(2)\") { volatile char deep[60000];"
                  "FOR(i, 60000) deep[59999 - i] = 0; }" +
                      kRowSums});
    CHECK_THROWS_WITH(backend->race(kernel, target, all, options),
                      has_text("the machine is at fault") && has_text(cause));
    CHECK_THROWS_WITH(backend->measure(kernel, target, all, options), has_text(cause));
    backend->release();
  }
  SECTION("a finalist's scratch that no longer fits") {
    std::vector<Program> all = programs({kRowSums, kRowSums});
    all[1].scratch_bytes = int64_t{1} << 50;
    CHECK(outcomes(backend->measure(kernel, backend->target(), all, options)) ==
          Names{"ok", "crash"});
    CHECK_THROWS_WITH(backend->race(kernel, backend->target(), all, options), has_text("machine"));
  }
  SECTION("no runner") {
    const testing::ScopedVariable missing("KERNTUNE_RUNNER", folder.file("absent"));
    CHECK_THROWS_WITH(measure({kRowSums}), has_text("absent") && has_text("KERNTUNE_RUNNER"));
  }
  SECTION("too little memory") {
    std::string body;
    for (int i = 0; i < 100; ++i) body += "out Y" + std::to_string(i) + ": f32[60000000000]\n";
    for (int i = 0; i < 100; ++i) body += "Y" + std::to_string(i) + "[i] = 1\n";
    CHECK_THROWS_WITH(backend->measure(kernel_of(body), backend->target(), programs({""}), options),
                      has_text("not enough memory"));
  }
  CHECK(outcomes(measure({kRowSums})) == Names{"ok"});
}

TEST_CASE_METHOD(Bench,
                 "a runner that is killed or frozen is replaced, and no candidate is blamed") {
  const int signal = GENERATE(SIGKILL, SIGSTOP);
  define_row_sums();
  const std::string raise = "int raise(int); raise(" + std::to_string(signal) + ");";
  const std::string once = "int unlink(const char *); if (unlink(\"" + folder.file("armed") +
                           "\") == 0) {" + raise + "}";
  std::vector<size_t> heard;
  options.on_result = [&](size_t index, const Measurement&) { heard.push_back(index); };
  folder.write("armed", "");
  CHECK(outcomes(measure({kRowSums, once + kRowSums, "not C"})) ==
        Names{"ok", "ok", "compile_error"});
  CHECK(heard == std::vector<size_t>{0, 1, 2});
  folder.write("armed", "");
  CHECK(outcomes(race({kRowSums, once + kRowSums})) == Names{"ok", "ok"});
  CHECK_FALSE(std::filesystem::exists(folder.file("armed")));
  CHECK_THROWS_WITH(measure({raise + kRowSums}), has_text("from outside"));
}

TEST_CASE_METHOD(Bench, "a compiler that is killed or frozen is run again") {
  const std::string fault =
      GENERATE(as<std::string>(), "kill -KILL $$", "kill -STOP $$",
               "echo 'cc: fatal error: Killed signal terminated program cc1'; exit 1");
  define_row_sums();
  const std::string armed = folder.write("armed", "");
  const testing::ScopedVariable compiler(
      "KERNTUNE_CC", script("cc", "if rm " + armed + "; then " + fault + "; fi\nexec cc \"$@\"\n"));
  CHECK(outcomes(measure({kRowSums})) == Names{"ok"});
  CHECK_FALSE(std::filesystem::exists(armed));
}

TEST_CASE_METHOD(Bench, "compiling leaves no files behind") {
  const testing::TempDir temporary;
  const testing::ScopedVariable variable("TMPDIR", temporary.path());
  define_row_sums();
  CHECK(outcomes(measure({kRowSums, "not C"})) == Names{"ok", "compile_error"});
  CHECK(std::filesystem::is_empty(temporary.path()));
}

}  // namespace
}  // namespace kerntune
