#include "worker/check/test_data.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "tests/catch.h"
#include "tests/support/worker_environment.h"
#include "worker/check/samples.h"

namespace kerntune {
namespace {

using testing::kernel_of;

// Also checks that the runner's bytes and the evaluator's values are the same data.
std::vector<double> numbers_of(const Kernel& kernel, DataSet set) {
  const TestData data = make_test_data(kernel, 0, set);
  std::vector<std::byte> bytes(kernel.tensors[0].bytes());
  data.fill(bytes.data());
  std::vector<int64_t> offsets(data.elements);
  std::iota(offsets.begin(), offsets.end(), 0);
  std::vector<Value> values(offsets.size());
  data.read(offsets, values);

  std::vector<double> numbers;
  int64_t disagreements = 0;
  for (const int64_t offset : offsets) {
    const Value filled = decode(data.type, &bytes[offset * bytes_of(data.type)]);
    numbers.push_back(filled.real + filled.integer);
    disagreements += numbers.back() != values[offset].real + values[offset].integer ? 1 : 0;
  }
  CHECK(disagreements == 0);
  return numbers;
}

TEST_CASE("test data stays in range, and the exact set has no zeros and lone extremes") {
  const auto [declaration, low, high] = GENERATE(table<std::string, double, double>({
      {"f32[120000]", -1, 1},
      {"f32[999] range(0, 1)", 0, 1},
      {"f32[999] range(-9, -1)", -9, -1},
      {"f32[999] range(-0.1, 5)", -0.1, 5},
      {"f64[999] range(-1e308, 1e308)", -1e308, 1e308},
      {"f16[999] range(-0.1, 0.1)", -0.1, 0.1},
      {"bf16[999] range(0.1, 2)", 0.1, 2},
      {"i32[999]", 0, 7},
      {"i8[999] range(-128, 127)", -128, 127},
      {"i64[999] range(-9e18, 9e18)", -9e18, 9e18},
  }));
  CAPTURE(declaration);
  const Kernel kernel = kernel_of("in X: " + declaration + "\nout Y: f64[]\nY[] = X[0]");
  const std::vector<double> exact = numbers_of(kernel, DataSet::exact);
  const std::vector<double> random = numbers_of(kernel, DataSet::random);
  for (const auto& numbers : {exact, random}) {
    CHECK(std::ranges::min(numbers) >= low);
    CHECK(std::ranges::max(numbers) <= high);
  }
  CHECK(std::ranges::count(exact, 0) == 0);
  CHECK(std::ranges::max_element(exact) - exact.begin() == std::ssize(exact) - 1);
  CHECK(std::ranges::min(random) == random.back());
  CHECK(std::set(random.begin(), random.end()).size() >= 8);
}

TEST_CASE("a range of one value gives that value") {
  const Kernel kernel = kernel_of("in X: f32[20] range(0.5, 0.5)\nout Y: f32[]\nY[] = X[0]");
  for (const DataSet set : kUsualDataSets) CHECK(numbers_of(kernel, set) == std::vector(20, 0.5));
}

TEST_CASE("a random mask is about half true") {
  const Kernel kernel = kernel_of("in X: bool[1000]\nout Y: bool[]\nY[] = X[0]");
  CHECK(std::ranges::count(numbers_of(kernel, DataSet::random), 1) == Approx(500).margin(150));
}

TEST_CASE("samples cover a small tensor, and the corners of a large one") {
  std::vector<int64_t> all = choose_samples({.shape = {7, 9}}, 100, 1);
  std::ranges::sort(all);
  std::vector<int64_t> expected(63);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(all == expected);
  CHECK(choose_samples({}, 100, 1) == std::vector<int64_t>{0});

  const std::vector<int64_t> some = choose_samples({.shape = {1000, 1000}}, 200, 1);
  const std::set distinct(some.begin(), some.end());
  CHECK(distinct.size() == 200);
  CHECK(*distinct.rbegin() == 999'999);
  for (const int64_t corner : {0, 999, 999'000}) CHECK(distinct.contains(corner));
}

}  // namespace
}  // namespace kerntune
