// What one pass with rescaling gives where a mask or a special value is in the way.
#include <algorithm>
#include <cmath>

#include "tests/property/values/known_data.h"
#include "tests/support/attention.h"

namespace kerntune::testing {
namespace {

constexpr int kRows = 6;
constexpr int kKeys = 32;

// The first column of O, with a depth of 2. Every score is 0 unless `keys` says otherwise.
Numbers attend(Attention attention, const Numbers& values, const Numbers& keys = {0}) {
  const auto [name, split] = GENERATE(table<std::string, std::string>(
      {{"gcc", ""}, {"gcc", ", split=2"}, {"opencl", ""}, {"cuda", ", split=2"}}));
  UNSCOPED_INFO(name << split);
  std::tie(attention.queries, attention.keys, attention.depth) = std::tuple(kRows, kKeys, 2);
  const Kernel kernel = kernel_of(attention.text());
  const std::string schedule =
      positional_schedule(kernel, "fuse(S,M,P,L,O: i/2, online=8" + split +
                                      "); S: i j d; M: i j; P: i j; L: i j; O: i d j");
  const auto doubled = [](const Numbers& numbers) {
    Numbers twice;
    for (const double number : numbers) twice.insert(twice.end(), 2, number);
    return twice;
  };
  const Numbers all =
      Dialect(name)
          .run(kernel, schedule, {{"Q", {0.5}}, {"K", doubled(keys)}, {"V", doubled(values)}})
          .at("O");
  Numbers column;
  for (size_t at = 0; at < all.size(); at += 2) column.push_back(all[at]);
  return column;
}

std::string listed(Numbers numbers) {
  std::ranges::replace_if(
      numbers, [](double number) { return std::isnan(number); }, NAN);
  return fmt::format("{:.5g}", fmt::join(numbers, " "));
}

Numbers positions() {
  Numbers numbers(kKeys);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST_CASE("masked first blocks add nothing, and a fully masked row is NaN") {
  CHECK(listed(attend({.mask = "j >= 27 + i"}, positions())) == "29 29.5 30 30.5 31 nan");
}

TEST_CASE("a row that a finite value masks fully is the mean of all values") {
  CHECK(listed(attend({.mask = "j < i", .masked = "-1e9"}, positions())) == "15.5 0 0.5 1 1.5 2");
}

TEST_CASE("an infinite value in a skipped block still gives NaN") {
  Numbers values = positions();
  values[30] = INFINITY;
  CHECK(listed(attend({.mask = "j <= i"}, values)) == "nan nan nan nan nan nan");
}

TEST_CASE("a NaN key spoils only the rows that see it") {
  Numbers keys(kKeys);
  keys[3] = NAN;
  CHECK(listed(attend({.mask = "j <= i"}, positions(), keys)) == "0 0.5 1 nan nan nan");
}

TEST_CASE("an added mask does not hide a NaN key") {
  Numbers keys(kKeys);
  keys[30] = NAN;
  CHECK(listed(attend({.added = "where(j <= i, 0, -inf)"}, positions(), keys)) ==
        "nan nan nan nan nan nan");
}

TEST_CASE("a score may outweigh an added mask") {
  Numbers keys(kKeys);
  keys[30] = 2e9;
  CHECK(listed(attend({.added = "-1e9 * (j > i)"}, positions(), keys)) == "30 30 30 30 30 30");
}

TEST_CASE("a huge sum survives a rescaling whose ratio would underflow") {
  const Kernel kernel = kernel_of(R"(in X: f32[32]
    in A: f32[32]
    tmp M: f32[]
    out O: f32[]
    M[] = max(j < 32: X[j])
    O[] = sum(j < 32: exp(A[j] - M[])))");
  Numbers x(32);
  Numbers a(32, -1000);
  x[20] = 105;
  a[0] = 88;
  const Tensors outputs =
      Dialect("gcc").run(kernel, positional_schedule(kernel, "fuse(M,O:, online=16); M: j; O: j"),
                         {{"X", x}, {"A", a}});
  CHECK(outputs.at("O")[0] == Approx(std::exp(-17)).epsilon(1e-4));
}

TEST_CASE("a maximum may be far below zero, or jump in the last block") {
  Numbers keys(kKeys, -3e38);
  keys[31] = 3e38;
  CHECK(listed(attend({.mask = "j < 27 + i"}, positions(), keys)) == "13 13.5 14 14.5 15 31");
}

}  // namespace
}  // namespace kerntune::testing
