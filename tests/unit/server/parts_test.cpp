// Jobs for kernels with run-time sizes, and races between two kernels.
#include "client/cli/output/verdict.h"
#include "tests/catch.h"
#include "tests/unit/server/rig.h"
#include "tuner/base/lists.h"

namespace kerntune::testing {
namespace {

Kernel scale(const std::string& size, const std::string& value = "X[n] * 2") {
  return parse_kernels("kernel scale {\nsize T = " + size +
                       "\nin X: f32[T]\nout Y: f32[T]\nY[n] = " + value + "\n}")[0];
}

TEST_CASE("a range is tuned in parts, which other ranges then share") {
  Rig rig;
  rig.measure = [](int nth, bool) { return timed(1 << 2 * nth); };
  const KernelResult first = rig.tune({.kernels = {scale("range(1, 32)")}, .trials = 1});
  CHECK(mapped(first.parts, &KernelResult::ranges) ==
        std::vector<std::string>{"T=1", "T=2..8", "T=9..32"});
  CHECK(std::abs(first.time_ms - 4) < 1e-9);  // The geometric mean of 1, 4 and 16.

  const Kernel wider = scale("range(1, 128)");
  CHECK(rig.lookup({}, scale("1")).status == ResultStatus::found);
  CHECK(rig.lookup({}, wider).status == ResultStatus::missing);
  CHECK(mapped(rig.tune({.kernels = {wider}, .trials = 1}).parts, &KernelResult::cached) ==
        std::vector{true, true, true, false});
  CHECK(rig.lookup({}, wider).status == ResultStatus::found);
}

TEST_CASE("a part that fails makes its kernel fail, and is named") {
  Rig rig;
  rig.measure = [](int nth, bool) {
    return nth == 1 ? Measurement{.outcome = Outcome::wrong_result, .message = "no"} : timed(1);
  };
  const KernelResult result = rig.tune({.kernels = {scale("range(1, 8)")}, .trials = 1});
  CHECK(result.status == ResultStatus::failed);
  CHECK_THAT(result.error, has_text("for T="));
}

TEST_CASE("the gate fails a slower edit, which its own stored time would pass") {
  const Kernel base = scale("64");
  const Kernel edit = scale("64", "X[n] + X[n]");
  Rig rig;
  double load = 1;
  rig.measure = [&](int nth, bool) { return timed(load * (nth == 0 ? 2 : 5)); };
  rig.tune({.kernels = {base}, .trials = 1});
  const auto verdict = [&](const Kernel& kernel, const std::vector<Tunable>& against) {
    const KernelResult result = rig.tune({.kernels = {kernel}, .verify = true, .against = against});
    const cli::Gates gates{.max_slowdown = 1.3, .against = against.empty() ? "" : "base.kern"};
    return cli::judge(gates, "scale", result);
  };
  using Kind = cli::Verdict::Kind;
  CHECK(verdict(base, {edit}).kind == Kind::missing);

  rig.tune({.kernels = {edit}, .trials = 1});
  CHECK(verdict(edit, {}).kind == Kind::ok);
  CHECK(verdict(edit, {base}).kind == Kind::slow);
  CHECK_THAT(verdict(edit, {base}).reason, has_text("2.50x") && has_text("base.kern"));
  CHECK(verdict(base, {edit}).kind == Kind::ok);

  load = 2;  // A busy machine slows both sides.
  CHECK(verdict(base, {}).kind == Kind::slow);
  CHECK(verdict(base, {base}).kind == Kind::ok);
  CHECK(verdict(base, {edit}).kind == Kind::ok);
}

}  // namespace
}  // namespace kerntune::testing
