// Any text is refused with an InputError or has a value, and what is true is never ruled out early.
#include <cstdlib>

#include "tuner/python/expression.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace kerntune::python;
  const Items values{{int64_t{12}}, {-0.5}, make_text("x")};
  const std::vector<std::optional<Bounds>> bounds{Bounds{1, 16}, Bounds{-0.5, 3}, std::nullopt};
  try {
    Steps steps(200'000);
    const Expression expression({data, size}, {{"a", "b", "c"}}, steps);
    const bool is_true = expression.evaluate(values, steps).truth();
    for (unsigned known = 0; known < 8; ++known) {
      if (!expression.may_hold({values, known, bounds}, steps) && is_true) std::abort();
    }
  } catch (const kerntune::InputError&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
