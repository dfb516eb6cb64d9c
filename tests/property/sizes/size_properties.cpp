// Random kernels with run-time sizes, at random sizes, against the evaluator.
#include <fmt/format.h>

#include <regex>
#include <sstream>

#include "tests/catch.h"
#include "tests/property/support/checks.h"
#include "tests/property/support/fusable_kernels.h"
#include "tests/support/random_kernel.h"
#include "tests/support/worker_environment.h"
#include "tuner/base/error.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/syntax/print.h"
#include "tuner/kernel/syntax/ranges.h"

namespace kerntune::testing {
namespace {

using fmt::format;

bool is_legal(const std::string& body) try {
  kernel_of(body);
  return true;
} catch (const InputError&) {
  return false;
}

// With a size in place of the number, wherever that is a dimension or an extent.
std::string with_size_for(const std::string& body, int64_t number) {
  const std::regex dimension(format(R"((\[|, ){}(?=[\],]))", number));
  const std::regex extent(format(R"((< ){}(?=[:,]))", number));
  const std::regex declaration(R"(\s*(in|out|inout|tmp) .*)");
  std::string text = format("size V{0} = {0}\n", number);
  std::istringstream lines(body);
  for (std::string line; std::getline(lines, line);) {
    text += std::regex_replace(line, std::regex_match(line, declaration) ? dimension : extent,
                               format("$1V{}", number)) +
            "\n";
  }
  return text;
}

// Gives some of its sizes a range that ends at their value, as far as its indices allow.
std::string with_ranges(std::string body, Random& random) {
  std::vector<Size> sizes = kernel_of(body).sizes;
  random.shuffle(sizes);
  const auto has_enough = [&] {
    return std::ssize(kernel_of(body).run_time_sizes) > random.below(3);
  };
  for (const auto& [name, value] : sizes) {
    if (value < 2 || has_enough()) continue;
    const std::regex definition(format(R"(\b{} = {}\b)", name, value));
    for (const int64_t low : {random.chance(0.7) ? 1 : random.between(1, value - 1), value - 1}) {
      const std::string changed =
          std::regex_replace(body, definition, format("{} = range({}, {})", name, low, value));
      if (!is_legal(changed)) continue;
      body = changed;
      break;
    }
  }
  return body;
}

std::string random_general_kernel(Random& random) {
  const std::string text = random_kernel_text(random);
  std::string body = text.substr(text.find('\n') + 1, text.rfind('}') - text.find('\n') - 1);
  for (const Axis& axis : kernel_of(body).axes) {
    if (const std::string changed = with_size_for(body, axis.extent); is_legal(changed))
      body = changed;
  }
  return body;
}

// Dimensions that are expressions, and each rewrite that must mind a run-time size.
std::string random_derived_sizes(Random& random) {
  return format("size T = range(1, {}), B = range({}, {}), D = {}\n", random.between(33, 90),
                random.between(1, 2), random.between(2, 6), random.between(1, 40)) +
         random.pick(std::vector<std::string>{
             R"(in X: f32[B, 2 * T + 1, D]
                in W: f32[3, D, 20] constant
                out Y: f32[B, T, 20]
                Y[b, x, k] = sum(r < 3, c < D: X[b, 2 * x + r, c] * W[r, c, k]))",
             R"(in X: f32[D, T + 2]
                out Y: f32[D, (T - 1) // 2 + 1]
                Y[c, x] = max(r < 3: X[c, 2 * x + r] + X[c, x + r + T - 2 else 1]))",
             R"(in X: f16[B, T]
                out Y: f32[B * T]
                out Z: f32[T, B]
                Y[i] = X[i // T, i % T] / T
                Z[t, b] = Y[b * T + T - 1 - t] * rsqrt(B))",
             R"(in Q: i8[D, T]
                in S: f32[D, (T + 7) // 8]
                in P: f32[90] constant
                out Y: f32[D]
                Y[d] = sum(k < T: Q[d, k] * S[d, k // 8] * exp(P[k])))",
             R"(size P = range(0, 9)
                in X: f32[B, D]
                inout K: f32[T, D]
                out Y: f32[P + 1]
                K[j, d] = where(P <= j < P + B, X[j - P, d else 0], K[j, d])
                Y[p] = sum(d < D: K[minimum(p, T - 1), d]))",
             R"(in A: u8[B, T, 64]
                in W: i8[D, 64] constant
                out Y: i32[B, T, D]
                Y[b, i, j] = sum(k < 64: A[b, i, k] * W[j, k]))",
             R"(in I: i32[3 * B] range(-2, 90)
                in G: f32[3 * B, D]
                out Y: f32[T, D]
                Y[r, d] = sum(i < 3 * B: (I[i] == r) * G[i, d]))",
             R"(in X: f32[B, 60 * T] range(0, 1)
                in W: f32[D] constant
                out Y: f32[B, D]
                Y[b, d] = sum(k < 60 * T: X[b, k] * W[d]) + max(k < T: sum(r < 3: X[b, 3 * k + r])))"});
}

std::string random_sized_kernel(Random& random) {
  if (random.chance(0.25)) return random_derived_sizes(random);
  while (true) {
    std::string body = with_ranges(
        random.chance(0.5) ? random_general_kernel(random) : random_fusable_kernel(random), random);
    if (!kernel_of(body).run_time_sizes.empty()) return body;
  }
}

TEST_CASE("run-time sizes are right on a CPU", "[cpu]") {
  check_on("cpu", {24, 2, 0.6}, random_sized_kernel);
}

TEST_CASE("run-time sizes are right in CUDA", "[cuda]") {
  check_on("cuda", {12, 2, 0.6}, random_sized_kernel);
}

TEST_CASE("run-time sizes are right in OpenCL", "[opencl]") {
  check_on("opencl", {5, 1, 0.6}, random_sized_kernel);
}

TEST_CASE("fixing the sizes gives the kernel that is written with them", "[parts]") {
  for (const uint64_t seed : seeds(100)) {
    Random random(seed);
    const std::string body = random_sized_kernel(random);
    INFO("seed " << seed << "\n" << body);
    const Kernel kernel = kernel_of(body);
    CHECK(kernel_key(parse_kernels(print_kernel(kernel))[0]) == kernel_key(kernel));
    SizePoint point;
    SizeOverrides set;
    for (const RunTimeSize& size : kernel.run_time_sizes)
      set[size.name] = point.emplace_back(random.between(size.range.low, size.range.high));
    const Kernel written = parse_kernels("kernel k {\n" + body + "\n}", "", set)[0];
    CHECK(kernel_key(fixed_at(kernel, point)) == kernel_key(written));

    int holders = 0;
    for (const Kernel& part : parts_of(kernel)) {
      const std::vector<Interval> ranges = ranges_in(kernel, part);
      holders += std::ranges::equal(point, ranges, [](int64_t value, Interval range) {
        return Interval::point(value).within(range);
      });
      CHECK(Tunable(part)->parts().empty());
    }
    CHECK(holders == 1);
  }
}

}  // namespace
}  // namespace kerntune::testing
