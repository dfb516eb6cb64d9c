#include <cstdlib>
#include <set>

#include "tests/catch.h"
#include "tests/integration/cli/json_output.h"

namespace kerntune::testing {
namespace {

// A Kernel Tuner cache file of 40 configurations. The fastest has `best` threads and takes 1 ms.
std::string recording(int best) {
  Json file{{"tune_params", {{"threads", Json::array()}, {"layout", {"rows", "columns"}}}}};
  for (int threads = 1; threads <= 20; ++threads) {
    for (const std::string layout : {"rows", "columns"}) {
      const Json time = 1 + std::abs(threads - best) + (layout == "rows" ? 0 : 0.5);
      file["cache"][std::to_string(threads) + "," + layout] = {
          {"threads", threads},
          {"layout", layout},
          {"time", threads == 20 ? Json("RuntimeFailedConfig") : time}};
    }
  }
  return file.dump(1);
}

TEST_CASE("replay visits a recording's keys once each, and stops at its end") {
  const Sandbox sandbox;
  sandbox.write("space.json", recording(7));
  const Json all = result(sandbox, {"replay", "space.json", "--trials", "99"});
  CHECK(all["visited"].size() == 40);
  CHECK(all["visited"].get<std::set<std::string>>().size() == 40);
  CHECK(all["best"] == "7,rows");
  CHECK(all["fraction"] == 1);
  CHECK_THAT(sandbox.output({"replay", "space.json", "--strategy", "beam:3", "--trials", "5"}),
             has_text("5 trials of 40"));

  sandbox.write("other.json", recording(9));
  CHECK(result(sandbox, {"replay", "space.json", "--prior", "other.json"})["visited"][0] ==
        "9,rows");
}

TEST_CASE("a recording reads the same gzipped, with a byte-order mark, or still open") {
  const Sandbox sandbox;
  const std::string text = recording(7);
  sandbox.write("space.json", text);
  const Json clean = result(sandbox, {"replay", "space.json"});
  REQUIRE(Process(sandbox, {"-k", "space.json"}, "/bin/gzip").wait().status == 0);
  sandbox.write("marked.json", "\xef\xbb\xbf" + text + "\r\n");
  const Json parsed = Json::parse(text);
  std::string open = R"({"tune_params": )" + parsed["tune_params"].dump() + R"(, "cache": )" +
                     parsed["cache"].dump();
  open.back() = ',';
  sandbox.write("open.json", open);
  for (const char* name : {"space.json.gz", "marked.json", "open.json"}) {
    CHECK(result(sandbox, {"replay", name}) == clean);
  }

  sandbox.write("cut.gz", read_text(sandbox.file("space.json.gz")).substr(0, 100));
  sandbox.write("broken.json", "{\n \"cache\": ]");
  sandbox.write("bare.json", R"({"tune_params": {"a": [1]}, "cache": {"1": {"a": 1}}})");
  sandbox.write("unlike.json", R"({"tune_params": {"a": 0}, "cache": {"1": {"a": 1, "time": 2}}})");
  for (const auto& [arguments, cause] : std::vector<std::pair<Arguments, std::string>>{
           {{"cut.gz"}, "damaged or cut short"},
           {{"broken.json"}, "broken.json:2:11"},
           {{"bare.json"}, R"("1" has no value for "time")"},
           {{"gone.json"}, "gone.json"},
           {{"space.json", "--prior", "unlike.json"}, "no knob in common"}}) {
    const Finished finished = sandbox.run(Arguments{"replay"} + arguments);
    CHECK(finished.status == 2);
    CHECK_THAT(finished.err, has_text(cause));
  }
}

TEST_CASE("a recording may hold fractions, lists, and Python's words for what is no number") {
  const Sandbox sandbox;
  sandbox.write("odd.json", R"({"tune_params": {"a": [0.5, 1, 1.5], "b": [[1, 2]]}, "cache": {
      "NaN \"": {"a": 0.5, "b": [1, 2], "time": NaN, "times": [Infinity, -Infinity]},
      "half": {"a": 1.5, "b": [1, 2], "time": 3}, "one": {"a": 1, "b": [1, 2], "time": 2}}})");
  const Json all = result(sandbox, {"replay", "odd.json"});
  CHECK(all["visited"].get<std::set<std::string>>() ==
        std::set<std::string>{"NaN \"", "half", "one"});
  CHECK(all["best"] == "one");
}

TEST_CASE("OMP_PROC_BIND does not take cores away from the program") {
  Sandbox sandbox;
  const Json free = result(sandbox, {"devices"});
  sandbox.environment["OMP_PROC_BIND"] = "true";
  CHECK(result(sandbox, {"devices"}) == free);
}

}  // namespace
}  // namespace kerntune::testing
