#include <fmt/format.h>

#include "tests/catch.h"
#include "tuner/base/lists.h"
#include "tuner/python/expression.h"

namespace kerntune::python {
namespace {

std::string repr(const Object& value) {
  const auto* list = value.as<Object::List>();
  return list != nullptr ? fmt::format("[{}]", fmt::join(mapped(**list, repr), ", "))
                         : to_literal(value);
}

// With a = 12 and b = 5, so that it is not all worked out while it is read.
std::string value_of(const std::string& text) {
  Steps steps(100'000);
  const Items values{{int64_t{12}}, {int64_t{5}}};
  return repr(Expression(text, {{"a", "b"}}, steps).evaluate(values, steps));
}

TEST_CASE("expressions have Python's values") {
  const auto [text, value] = GENERATE(table<std::string, std::string>({
      {"a / 8", "1.5"},
      {"a / 4", "3.0"},
      {"-a // b, -a % b, a % -b", "[-3, 3, -3]"},
      {"-7.5 // 2, -7.5 % 2, a % (b / 2)", "[-4.0, 0.5, 2.0]"},
      {"-2 ** 2, 2 ** -1, 2 ** 3 ** 2", "[-4, 0.5, 512]"},
      {"1 + a << 1 | 1, a & 4 == 4, a ^ b, ~a, -a >> 1", "[27, True, 9, -13, -6]"},
      {"1 < b <= 5 < a, 1 < a < b, b >= 5 > 4, a != b == 5", "[True, False, True, True]"},
      {"a and b, 0 or b, not a == b, b == 5 or 1 / 0", "[5, 5, True, True]"},
      {"a if b > 5 else b if b else 0", "5"},
      {"True + True, 1 == 1.0, '1' == 1", "[2, True, False]"},
      {"[2 ** i for i in range(b) if i != 2]", "[1, 2, 8, 16]"},
      {"[a * b for a in [1, 2] for b in range(a, 3)]", "[1, 2, 4]"},
      {"[[j for j in range(i)] for i in (1, 2,)]", "[[0], [0, 1]]"},
      {"[1] + list(range(a, 0, -b)) + [0] * 2", "[1, 12, 7, 2, 0, 0]"},
      {"sum(i for i in range(b)), max(a, b), min([a, b]), all(i < a for i in [b])",
       "[10, 12, 5, True]"},
      {"a in (1, 12), (a, b) not in {(12, 5)}, {(12,): 'x'}[(a,)], [a, b][-1]",
       "[True, False, 'x', 5]"},
      {"math.ceil(a / b), round(2.5), int(-a / b), np.sqrt(16), abs(-b)", "[3, 2, -2, 4.0, 5]"},
      {"0x1f, 0b11, 1_000, 1e-3, .5, 1e16", "[31, 3, 1000, 0.001, 0.5, 1e+16]"},
      {R"('float' + str(b), "it's", sorted({b, 1, 5}))", R"(['float5', 'it\'s', [1, 5]])"},
  }));
  CAPTURE(text);
  CHECK(value_of(text) == value);
}

TEST_CASE("what is not a small, pure expression is refused with its cause") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"__import__('os')", "the function '__import__' is not available"},
      {"open('x').read()", "'open' is not available"},
      {"a.__class__", "found '.'"},
      {"lambda: 1", "unknown name 'lambda'"},
      {"a = 1", "found '='"},
      {"a > 1 && b > 1", "Python writes and"},
      {"c", "unknown name 'c'"},
      {"", "needs a value"},
      {"(a", "needs ')'"},
      {"'a", "closing quote"},
      {"a // 0", "division by zero"},
      {"a < 'x'", "cannot be compared"},
      {"9 ** 9 ** 9", "64 bits"},
      {"1 << 64", "64 bits"},
      {"range(10 ** 12)", "steps"},
      {"[0] * 10 ** 15", "steps"},
      {"'x' * 10 ** 9", "steps"},
      {"[i for i in range(999) for j in range(999)]", "steps"},
      {"[[[0] * 999] * 999] * 999 == 1", "steps"},
      {std::string(5000, '(') + "1", "nests deeper"},
      {std::string(5000, '-') + "1", "nests deeper"},
  }));
  CAPTURE(text);
  CHECK_THROWS_WITH(value_of(text), Catch::Contains(cause));
}

}  // namespace
}  // namespace kerntune::python
