// Bit operators and the vector forms of division and powers, at the edges of their fast paths.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tests/property/values/known_data.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune::testing {
namespace {

// `value` of A[i] and B[i], in whole vectors. The results are for the first of each pair.
Numbers results_of(Dialect& dialect, const std::string& types, const std::string& value,
                   const Numbers& a, const Numbers& b = {0}) {
  const std::string in = types.substr(0, types.find(' '));
  const Kernel kernel =
      kernel_of(fmt::format("in A: {0}[64]\nin B: {0}[64]\nout Y: {1}[64]\nY[i] = {2}", in,
                            types.substr(types.find(' ') + 1), value));
  const std::string schedule = KernelSearch(kernel, dialect.target(), {}).baseline().schedule;
  Numbers all = dialect.run(kernel, schedule, {{"A", a}, {"B", b}}).at("Y");
  all.resize(a.size());
  return all;
}

TEST_CASE("bit operators give their documented values") {
  Dialect dialect(GENERATE(as<std::string>(), "gcc", "clang", "opencl", "cuda"));
  const auto of = [&](const auto&... arguments) { return results_of(dialect, arguments...); };
  const Numbers counts{1, 31, 32, -1, 1000};
  CHECK(of("i32", "A[i] << B[i]", Numbers(5, 3), counts) == Numbers{6, -0x1p31, 0, 0, 0});
  CHECK(of("i32", "A[i] >> B[i]", Numbers{-5, 5, -5, -5, 5}, counts) == Numbers{-3, 0, -1, -1, 0});
  CHECK(of("u32", "~A[i] >> 1 ^ B[i] << 31", Numbers{0, 0xfffffffe}, Numbers{1, 3}) ==
        Numbers{0x7fffffff, 0});
  CHECK(of("u16 i32", "i16(A[i]) | 1 & 3", Numbers{0x8000, 2}) == Numbers{-32767, 3});
  CHECK(of("u16 f32", "bitcast(A[i], f16)", Numbers{0x3c00, 0xc500, 1}) == Numbers{1, -5, 0x1p-24});
  CHECK(of("f32 u32", "bitcast(A[i], u32)", Numbers{1, -2}) == Numbers{0x3f800000, 0xc0000000});
  CHECK(of("f32", "round(A[i])", Numbers{0.5, 1.5, 2.5, -3.5, 0x1p30}) ==
        Numbers{0, 2, 2, -4, 0x1p30});
}

TEST_CASE("vectors divide as scalars do") {
  Dialect dialect(GENERATE(as<std::string>(), "gcc", "clang"));
  const auto of = [&](const auto&... arguments) { return results_of(dialect, arguments...); };
  const Numbers a{7, -7, -0x1p31, 0x1p31 - 1, 5, -6};
  const Numbers b{-2, 2, -1, 0x1p31 - 2, 0, 3};
  CHECK(of("i32", "A[i] // B[i]", a, b) == Numbers{-4, -4, -0x1p31, 1, 0, -2});
  CHECK(of("i32", "A[i] % B[i]", a, b) == Numbers{-1, 1, 0, 1, 0, 0});
  CHECK(of("i64", "A[i] // B[i]", a, b) == Numbers{-4, -4, 0x1p31, 1, 0, -2});
  CHECK(of("i64", "(A[i] + 1) % 7", Numbers{0x1p62, -0x1p50, 13}) == Numbers{5, 4, 0});
  // In f32, 1 / 0.1 rounds up to 10.
  const Numbers divisors{0.1, -0.75, 0.5};
  CHECK(of("f32", "A[i] // B[i]", Numbers{1, 2, -1e-30}, divisors) == Numbers{9, -3, -1});
  CHECK(of("f32", "A[i] % B[i]", Numbers{1, 2, -1e-30}, divisors) ==
        Numbers{std::fmod(1.0F, 0.1F), -0.25, 0.5});
  CHECK(of("f32", "A[i] % B[i]", Numbers{0x1p100, 3}, Numbers{3, INFINITY}) == Numbers{1, 3});
}

TEST_CASE("a power is within a few ulp over its whole range") {
  Dialect dialect(GENERATE(as<std::string>(), "gcc", "clang"));
  const Numbers a{1.0001, 0.7071, 1.4142, 3e38, 1e-37, 2, 2, -2, 0, 1e-42, 1, 0.99};
  const Numbers b{800000, 250, -250, 0.99, 1.01, 200, -200, 3, 0, 0.5, INFINITY, 1e30};
  const Numbers got = results_of(dialect, "f32", "pow(A[i], B[i])", a, b);
  for (size_t i = 0; i < a.size(); ++i) {
    const double wanted =
        std::pow<double, double>(static_cast<float>(a[i]), static_cast<float>(b[i]));
    CHECK(got[i] == Approx(static_cast<float>(wanted)).epsilon(3e-7));
  }
  CHECK(results_of(dialect, "f32", "pow(A[i], -2)", {0x1p64}) == Numbers{0x1p-128});
  CHECK(results_of(dialect, "f32", "pow(A[i], -0.5)", {4, -0.0, -INFINITY}) ==
        Numbers{0.5, INFINITY, 0});
}

}  // namespace
}  // namespace kerntune::testing
