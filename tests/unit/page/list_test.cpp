#include <fmt/format.h>

#include "db/merge.h"
#include "db/result_list.h"
#include "tests/catch.h"
#include "tests/support/temp_dir.h"

namespace kerntune {
namespace {

// Winner i has the time i, and the extent 100 + i. Several share a moment.
void fill(Store& store) {
  for (int i = 1; i <= 7; ++i) {
    const Target target{.model = i == 2 ? "rare" : "common"};
    const std::string key = fmt::format("{0}{0}{0}{0}abcdef", i);
    store.add_target({target});
    store.add_kernel({key, i % 2 == 0 ? "Conv_3x3" : "gemm", "", {.extents = {100 + i, 64}}});
    store.set_winner({key, target_key(target)},
                     {.score = {.time_ms = 1.0 * i}, .created = 1 + i / 3});
  }
}

std::string times_in(const ResultList& list) {
  std::string text = list.has_newer ? "<" : "";
  for (const ListedResult& row : list.rows) text += fmt::format("{:g}", row.time_ms);
  return list.has_older ? text + ">" : text;
}

struct Listing {
  Listing() { fill(store); }
  ResultList list(const ResultQuery& query) { return list_results(store.connection(), query); }

  Store store = temporary_store();
};

TEST_CASE_METHOD(Listing, "pages cover the results once, in both directions") {
  const ResultList first = list({.count = 3});
  const ResultList second = list({.from = first.rows.back().place, .count = 3});
  const ResultList third = list({.from = second.rows.back().place, .count = 3});
  CHECK(times_in(first) + times_in(second) + times_in(third) == "765><432><1");
  CHECK(times_in(list({.from = third.rows[0].place, .newer = true, .count = 3})) == "<432>");
  CHECK(times_in(list({.from = second.rows[0].place, .newer = true, .count = 3})) == "765>");
}

TEST_CASE_METHOD(Listing, "a search takes parts of names, extents, keys and a target") {
  CHECK(times_in(list({"  cONV "})) == "642");
  CHECK(times_in(list({"3x3 M=104"})) == "4");
  CHECK(times_in(list({"5555ABCD"})) == "5");
  CHECK(times_in(list({"conv", target_key({.model = "rare"})})) == "2");
  CHECK(list({GENERATE("%", "g_mm", "' OR 1 --", "gemm 104", "gemm 10", "8888abcd")}).rows.empty());
  CHECK(list({"", "no such target"}).rows.empty());
  CHECK_THROWS_AS(list({fmt::format("{}", fmt::join(std::vector(33, 1), " "))}), InputError);
}

TEST_CASE_METHOD(Listing, "migrated and imported results can be found") {
  const testing::TempDir folder;
  const std::string path = folder.file("cache.db");
  Connection(path, Connection::Mode::read_write)
      .execute_script(testing::read_text(KERNTUNE_SOURCE_DIR "/tests/unit/db/version_1.sql"));
  merge_into(path, std::move(store), 10);
  Store merged(path);
  CHECK(times_in(list_results(merged.connection(), {"scale 1024"})) == "2.5");
  CHECK(times_in(list_results(merged.connection(), {"gemm 107"})) == "7");
}

}  // namespace
}  // namespace kerntune
