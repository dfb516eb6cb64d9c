// Run-time sizes: what is proved, and how ranges are cut.
#include "tests/catch.h"
#include "tests/unit/kernel/snippets.h"
#include "tuner/base/lists.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/syntax/ranges.h"

namespace kerntune {
namespace {

using Texts = std::vector<std::string>;

std::string copying(const std::string& size, const std::string& length = "T",
                    const std::string& index = "i") {
  return "size T = " + size + "\nin X: f32[T]\nin I: i32[T]\nout Y: f32[" + length +
         "]\nY[i] = X[" + index + "]";
}

Texts parts_as_text(const std::string& lines) {
  const Kernel whole = kernel_of(lines);
  return mapped(parts_of(whole), [&](const Kernel& part) { return ranges_text(whole, part); });
}

TEST_CASE("a load is accepted only if it is in range for every size") {
  const auto [length, index, is_safe] = GENERATE(table<std::string, std::string, bool>({
      {"T", "T - 1 - i", true},
      {"T - 1", "i + 1", true},
      {"T // 2", "2 * i + 1", true},
      {"(T + 1) // 2", "2 * i", true},
      {"2 * T", "i // 2", true},
      {"T", "I[i] % T", true},
      {"T", "minimum(i + 1, T - 1)", true},
      {"T", "abs(i - 1)", true},
      {"T", "abs(i - 2)", false},
      {"T", "1", true},
      {"4 * T", "i // T // 2", true},
      {"5 * T", "i // T // 2", false},
      {"T", "2", false},
      {"T", "i + 1", false},
      {"T", "T - i", false},
      {"64", "i", false},
      {"(T + 1) // 2", "2 * i + 1", false},
      {"T", "I[i] % (T + 1)", false},
  }));
  CAPTURE(length, index);
  CHECK_THAT(refusal(copying("range(2, 64)", length, index)),
             has_text(is_safe ? "accepted" : "out of range"));
}

TEST_CASE("a faulty range is refused with its cause") {
  const auto [lines, cause] = GENERATE(table<std::string, std::string>({
      {copying("range(9, 8)"), "from 9 to 8 is empty"},
      {copying("1..8"), "as in range(1, 8)"},
      {copying("range(1, 8), likely(2)"), "no comma"},
      {copying("range(1, 8)", "8"), "below T"},
      {copying("range(0, 8)"), "at least 1"},
      {copying("range(2, 8)", "T - 2"), "at least 1"},
      {copying("range(1, 8) likely(9)"), "likely size 9 is outside"},
      {copying("range(1, 1 << 31)"), "limit of 2147483647"},
      {"size T = range(1, 8)\nin W: f32[T] constant\nout Y: f32[T]\nY[i] = W[i]", "constant"},
  }));
  CHECK_THAT(refusal(lines), has_text(cause));
}

TEST_CASE("fixing a run-time size gives the fixed kernel's key") {
  const std::string fixed = kernel_key(kernel_of(copying("128")));
  const std::string ranged = kernel_around(copying("range(1, 2048)"));
  CHECK(kernel_key(parse_kernels(ranged, "f.kern", {{"T", 128}})[0]) == fixed);
  CHECK(kernel_key(parts_of(kernel_of(copying("range(1, 2048) likely(128)")))[0]) == fixed);
  CHECK(kernel_key(kernel_of(copying("range(1, 128)"))) != fixed);
}

TEST_CASE("rows of a run-time length may be merged with heads") {
  const auto merging = [](const std::string& heads) {
    return refusal("size T = range(1, 32)\nin X: f32[T, 512]\nout Y: f32[" + heads +
                   " * T, 64]\nY[r, d] = X[r % T, r // T * 64 + d]");
  };
  CHECK(merging("8") == "accepted");
  CHECK_THAT(merging("9"), has_text("out of range"));
}

TEST_CASE("a sum over a run-time extent may have few terms") {
  CHECK_THAT(refusal("size T = range(2, 8)\nin X: f32[12]\nin M: bool[T]\nout Y: f32[]\n"
                     "Y[] = X[sum(k < T: 1 + M[k]) - 5]"),
             has_text("out of range"));
}

TEST_CASE("a divisor that is 0 at one size gives 0 there") {
  const Kernel kernel = kernel_of(copying("range(1, 8)", "T", "i // (T - 1) else 0"));
  CHECK(kernel_key(fixed_at(kernel, {1})) == kernel_key(kernel_of(copying("1", "T", "0 else 0"))));
}

// Other cuts would orphan stored parts.
TEST_CASE("ranges are cut at fixed places") {
  CHECK(parts_as_text(copying("range(1, 2048)")) ==
        Texts{"T=1", "T=2..8", "T=9..32", "T=33..128", "T=129..512", "T=513..2048"});
  CHECK(parts_as_text(copying("range(20, 200) likely(64)")) ==
        Texts{"T=64", "T=20..32", "T=33..128", "T=129..200"});
  CHECK(parts_as_text("size P = range(0, 999)\nin X: f32[1000]\nout Y: f32[]\nY[] = X[P]") ==
        Texts{"P=0..999"});
  CHECK(parts_as_text("size A = range(2, 100), B = range(4, 8)\nout Y: f32[A, B]\nY[i, j] = 1") ==
        Texts{"A=2..16,B=4..8", "A=17..100,B=4..8"});
}

TEST_CASE("a part is checked at its ends and beside the edges of its tiles") {
  const std::vector<int64_t> tiles{6};
  CHECK(checked_points(kernel_of(copying("range(33, 128)")), tiles) ==
        std::vector<SizePoint>{{33}, {35}, {36}, {37}, {128}});
}

}  // namespace
}  // namespace kerntune
