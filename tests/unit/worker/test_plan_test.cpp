#include "worker/check/test_plan.h"

#include "tests/catch.h"
#include "tests/support/worker_environment.h"

namespace kerntune {
namespace {

TestPlan plan_for(const std::string& value) {
  return plan_tests(testing::kernel_of(
      "in X: f32[300, 50]\nin Z: f32[300]\nin H: f16[300]\nin N: i32[300]\nin S: i32[]\n"
      "in B: bool[300] range(1, 1)\ntmp M: f32[300]\nout Y: f32[300]\n"
      "M[i] = sum(j < 50: X[i, j]) / 50\nY[i] = M[i] + (" +
      value + ")"));
}

TEST_CASE("a kernel whose conditions go both ways in range needs no further data") {
  const std::string value =
      GENERATE("Z[i]", "i < 0", "Z[i] > 0", "maximum(Z[i], 0)", "N[i] < 4 or Z[i] < H[i]");
  CAPTURE(value);
  const TestPlan plan = plan_for(value);
  CHECK(plan.sets.size() == kUsualDataSets.size());
  CHECK(plan.gaps.empty());
}

TEST_CASE("further data drives each condition both ways") {
  const std::string value = GENERATE(
      "Z[i] > 5", "Z[i] == 0.1234", "H[i] == 300", "1000 < Z[i] < 1001", "N[i] == -100000",
      "3 * Z[i] + 100 < -1e6", "exp(Z[i]) > 1e20", "abs(Z[i]) < 1e-9", "Z[i] * Z[i] > 400",
      "Z[i] > H[i] + 10", "Z[i] > 5 and H[i] < -5 and N[i] > 99", "M[i] > 70", "Z[i] != Z[i]",
      "Z[i] == -inf", "max(j < 50: X[i, j]) < -3", "sum(j < 50: X[i, j] * Z[i]) > 1e4",
      "sum(j < 50: (X[i, j] - M[i]) * (X[i, j] - M[i])) < 1e-12", "N[i] > i + 1000",
      "max(j < 50: abs(X[i, j])) / sum(j < 50: abs(X[i, j])) > 0.2", "not B[i]",
      "N[i] // 1000 == 7", "(S[] == 11) + (S[] == 12) + (S[] == 13)", "minimum(Z[i], 6)",
      "Z[N[i] else 0]");
  CAPTURE(value);
  const TestPlan plan = plan_for(value);
  CHECK(plan.sets.size() > kUsualDataSets.size());
  CAPTURE(plan.gaps);
  CHECK(plan.gaps.empty());
  CHECK(plan.sets == plan_for(value).sets);
}

TEST_CASE("a condition that still goes one way is named, and not those built on it") {
  using Gaps = std::vector<std::string>;
  CHECK(plan_for("Z[i] * Z[i] < -1 and H[i] > 0").gaps ==
        Gaps{"'Z[i] * Z[i] < -1.0' was never true"});
  CHECK(plan_for("N[i] % 8 < 8").gaps == Gaps{"'N[i] % 8 < 8' was never false"});
  CHECK(plan_for("Z[i] > 5 and Z[i] < 4").gaps ==
        Gaps{"'Z[i] > 5.0 and Z[i] < 4.0' was never true"});
  CHECK(plan_for("maximum(abs(Z[i]), -1)").gaps.empty());
}

}  // namespace
}  // namespace kerntune
