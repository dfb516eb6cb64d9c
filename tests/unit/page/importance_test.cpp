#include "server/page/importance.h"

#include <fmt/format.h>

#include "tests/catch.h"

namespace kerntune::page {
namespace {

TEST_CASE("the knob that decides the time matters, and the one that does not does not") {
  std::vector<TrialRecord> trials;
  for (const int64_t idle : {1, 2, 3}) {
    for (const int64_t tile : {2, 4, 8}) {
      trials.push_back({.schedule = fmt::format("{} {}", idle, tile),
                        .config = {{"idle", idle}, {"tile", tile}, {"fixed", 1}},
                        .measurement = {.time_ms = 16.0 / tile}});
    }
  }
  const std::vector<Importance> found = importance(Kernel{}, trials);
  REQUIRE(found.size() == 2);
  CHECK((found[0].name == "tile" && found[0].best == "8" && found[0].worst == "2"));
  CHECK(found[0].share == Approx(1));
  CHECK(found[0].worst_over_best == Approx(4));
  CHECK(found[1].share == 0);
}

}  // namespace
}  // namespace kerntune::page
