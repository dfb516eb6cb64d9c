#include "client/cli/input/files.h"
#include "client/cli/input/manifest.h"
#include "client/cli/input/space_file.h"
#include "client/cli/input/workload.h"
#include "client/cli/output/files.h"
#include "proto/kernel_json.h"
#include "tests/catch.h"
#include "tests/support/temp_dir.h"
#include "tuner/base/error.h"
#include "tuner/kernel/limits.h"
#include "tuner/kernel/syntax/parse.h"

namespace kerntune::cli {
namespace {

using Names = std::vector<std::string>;

const char* const kKernels = R"(
kernel grid {
  size M = 2, N = 3
  in X: f32[M, N]
  out Y: f32[M, N]
  Y[i, j] = X[i, j]
}
kernel last_of_four {
  size N = 4
  in X: f32[N]
  out Y: f32[]
  Y[] = X[3]
}
)";

std::string utf16(const std::string& ascii) {
  std::string bytes = "\xff\xfe";
  for (const char c : ascii) bytes += {c, '\0'};
  return bytes;
}

TEST_CASE("a space reads the same however it was saved") {
  const std::string bytes =
      GENERATE(as<std::string>(), R"({"a": [2, 4], "b": [1]})",
               "\xef\xbb\xbf{\r\n\t\"a\": [2, 4],\r\n\t\"b\": [1]\r\n}\r\n",
               utf16(R"({"a": [2, 4], "b": [1]})"), R"({"b": 1, "a": [4, 2, 4]})",
               R"({"a": ["2", " 4 "], " b ": "1"})", R"({"a": [2.0, 4e0], "b": true})",
               "// tiles\n{\"a\": [2, 4], /* on */ \"b\": [1]}");
  CHECK(parse_space(bytes, "s.json") == KnobChoices{{"a", {2, 4}}, {"b", {1}}});
}

TEST_CASE("a manifest's entries are grouped by target, without repeats") {
  const testing::TempDir folder;
  folder.write("k.kern", kKernels);
  const std::string manifest = R"([
    {"files": "k.kern", "kernels": "grid ", "sizes": {"M": [1, "5"]}, "devices": [" cpu", "cuda"],
     "threads": [1, 2], "tf32": true},
    {"files": ["k.kern"], "sizes": {"M": 5}, "threads": 2}  // On the CPU.
  ])";
  const std::vector<ManifestGroup> groups =
      load_manifest(folder.write("m.json", GENERATE(true, false) ? manifest : utf16(manifest)), {});
  REQUIRE(groups.size() == 3);
  CHECK(groups[0].name == "cpu, threads 1");
  CHECK(groups[0].workload.labels == Names{"grid[M=1]", "grid[M=5]"});
  CHECK(groups[1].name == "cpu, threads 2");
  CHECK(groups[1].workload.labels == Names{"grid[M=1]", "grid[M=5]", "last_of_four"});
  CHECK(groups[2].name == "cuda, tf32");
  CHECK(groups[2].workload.labels == groups[0].workload.labels);
}

TEST_CASE("a fault in a manifest is located") {
  const auto [text, place, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"", "m.json:1:1", "empty"},
      {"[]", "m.json:1:1", "empty list"},
      {R"(["k.kern"])", "m.json:1:9", "a list of objects"},
      {"[{}]", "m.json:1:2", "no 'files'"},
      {R"({"file": "k.kern"})", "m.json:1:7", "unknown field 'file'"},
      {R"({"files": "gone.kern"})", "m.json:1:21", "relative to the manifest"},
      {R"({"files": [7]})", "m.json:1:12", "a file's name"},
      {R"({"files": "k.kern", "devices": ["tpu"]})", "m.json:1:37", "tpu"},
      {R"({"files": "k.kern", "threads": 0})", "m.json:1:32", "'threads'"},
      {R"({"files": "k.kern", "cache": 1})", "m.json:1:30", "warm or cold"},
      {R"({"files": "k.kern", "sizes": {"M": "1,8"}})", "m.json:1:40", "whole numbers"},
      {R"({"files": "k.kern", "sizes": {"Q": 1}})", "m.json:1:1", "size Q"},
      {R"({"files": "k.kern", "kernels": "conv"})", "m.json:1:1", "conv"},
      {R"({"files": "k.kern", "sizes": {"N": 2}})", "k.kern:12:", "range"},
  }));
  const testing::TempDir folder;
  folder.write("k.kern", kKernels);
  CHECK_THROWS_WITH(load_manifest(folder.write("m.json", text), {}),
                    has_text(place) && has_text(cause));
}

TEST_CASE("a manifest and a kernel file are told apart") {
  const testing::TempDir folder;
  const std::string kernels = folder.write("k.kern", kKernels);
  const std::string manifest = folder.write(
      "m.json", R"({"files": "k.kern", "kernels": "grid", "devices": "cpu", "threads": [1, 2]})");
  CHECK(load_groups({.files = {manifest}}, {}).at(1).workload.labels ==
        Names{"grid on cpu, threads 2"});
  CHECK(load_groups({.files = {kernels}}, {}).size() == 1);
  CHECK_THROWS_WITH(load_workload({.files = {manifest}}), has_text("this is a manifest"));
  CHECK_THROWS_WITH(load_manifest(kernels, {}), has_text("is a kernel file"));
  CHECK_THROWS_WITH(
      load_groups({.files = {folder.write("list.json", R"([{"name": "files"}])")}}, {}),
      !has_text("manifest") && !has_text("unknown field"));
}

TEST_CASE("the example manifest names files and sizes that exist") {
  CHECK(load_manifest(KERNTUNE_SOURCE_DIR "/docs/examples/ci/manifest.json", {})
            .at(0)
            .workload.labels.size() > 1);
}

TEST_CASE("a fault in a space is located") {
  const auto [bytes, place, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"{\n  \"a\": [2 4]\n}", "s.json:2:11", "not valid JSON"},
      {"{\r\n  \"a\": [2],\r\n}", "s.json:3:1", "remove the comma before this '}'"},
      {R"({"a": [2] "b": [1]})", "s.json:1:13", "unexpected value; check the commas"},
      {R"({"a": [2}})", "s.json:1:9", "unexpected '}'"},
      {R"({"a": [2)", "s.json:1:9", "ends too soon"},
      {"{\"a: [2]\n}", "s.json:1:9", "closing quote is missing"},
      {R"({"C:\kernels": 2})", "s.json:1:6", "a backslash is written"},
      {R"( {"a": 1e999})", "s.json:1:12", "too large"},
      {"# tiles\n{}", "s.json:1:1", "a comment starts with //"},
      {"{'a': 2}", "s.json:1:2", "plain double quotes"},
      {"{\"a\":\u00A02}", "s.json:1:6", "non-breaking space"},
      {"{\"a\": [2]} x", "s.json:1:12", "not valid JSON"},
      {"{\"a\": [2],\n \"a\": [4]}", "s.json:2:", "'a' is given twice"},
      {"{\"a\": []}", "s.json:1:7", "'a' has no values"},
      {"{\"a\": [2.5]}", "s.json:1:", "whole numbers"},
      {"{\"a\": [1e30]}", "s.json:1:", "whole numbers"},
      {"{\"a\": \"1.000\"}", "s.json:1:", "whole numbers"},
      {"{\"a\": \"\"}", "s.json:1:", "whole numbers"},
      {"{\"a\": null}", "s.json:1:", "whole numbers"},
      {"{\"a\": " + std::string(100'000, '['), "s.json:1:22", "nested too deeply"},
      {"{\"a\": [[2]]}", "s.json:1:8", "whole numbers"},
      {"[2, 4]", "s.json:1:1", "a space is an object"},
      {" \n", "s.json:1:1", "empty"},
  }));
  CHECK_THROWS_WITH(parse_space(bytes, "s.json"), has_text(place) && has_text(cause));
}

TEST_CASE("a sweep crosses only the sizes that each kernel has") {
  const testing::TempDir dir;
  const Workload workload = load_workload(
      {.files = {dir.write("k.kern", kKernels)}, .sweeps = {{"M", {1, 8}}, {"N", {5, 6}}}});
  CHECK(workload.labels == Names{"grid[M=1,N=5]", "grid[M=1,N=6]", "grid[M=8,N=5]", "grid[M=8,N=6]",
                                 "last_of_four[N=5]", "last_of_four[N=6]"});
  CHECK(workload.kernels[2]->formula().tensors[0].shape == std::vector<int64_t>{8, 5});
  CHECK(workload.kernels[5]->formula().tensors[0].shape == std::vector<int64_t>{6});
}

TEST_CASE("a size need not suit the kernels that are not selected") {
  const testing::TempDir dir;
  KernelOptions options{.files = {dir.write("k.kern", kKernels)}, .sweeps = {{"N", {1, 2}}}};
  CHECK_THROWS_WITH(load_workload(options), has_text("k.kern:12:"));
  options.names = {"grid"};
  CHECK(load_workload(options).labels == Names{"grid[N=1]", "grid[N=2]"});
}

TEST_CASE("an unknown kernel or size is answered with those that exist") {
  const testing::TempDir dir;
  const Names files{dir.write("k.kern", kKernels)};
  CHECK_THROWS_WITH(load_workload({.files = files, .names = {"Grid"}}),
                    has_text("'Grid'") && has_text("grid, last_of_four"));
  CHECK_THROWS_WITH(
      load_workload({.files = files, .names = {"last_of_four"}, .sweeps = {{"M", {1}}}}),
      has_text("size M") && has_text("sizes are: N"));

  std::vector<int64_t> many(101);
  for (size_t i = 0; i < many.size(); ++i) many[i] = 4 + i;
  CHECK_THROWS_WITH(load_workload({.files = files, .sweeps = {{"M", many}, {"N", many}}}),
                    has_text("limit of 10000 kernels"));
}

TEST_CASE("files are told apart, counted once, and may hold JSON with fixed sizes") {
  const testing::TempDir dir;
  const std::string kern = dir.write("k.kern", kKernels);
  const Kernel grid = load_workload({.files = {kern}}).kernels[0]->formula();
  const std::string json = dir.write("no-extension", kernel_to_json(grid));

  const Workload workload = load_workload({.files = {kern, json, kern}});
  CHECK(workload.labels == Names{kern + ":grid", "last_of_four", json + ":grid"});
  CHECK(workload.kernels[2] == grid);
  CHECK_THROWS_WITH(load_workload({.files = {json}, .sweeps = {{"N", {1}}}}), has_text("fixed"));
}

TEST_CASE("a file that cannot be read is named with the cause") {
  const testing::TempDir dir;
  CHECK_THROWS_WITH(read_input(dir.file("gone")), has_text("gone: No such file"));
  CHECK_THROWS_WITH(read_input(dir.path()), has_text("is a folder"));
  CHECK_THROWS_WITH(read_input("/dev/zero"), has_text("limit"));
  std::filesystem::resize_file(dir.write("huge", ""), kMaxFileBytes + 1);
  CHECK_THROWS_WITH(read_input(dir.file("huge")), has_text("limit"));
}

TEST_CASE("a file is replaced whole or not at all") {
  const testing::TempDir dir;
  const std::string path = dir.write("out.c", "old");
  const auto fail_midway = [](const std::filesystem::path& partial) {
    write_file(partial, "half");
    throw Error("disk full");
  };
  CHECK_THROWS_WITH(replace_file(path, fail_midway), has_text("out.c: disk full"));
  CHECK(testing::read_text(path) == "old");
  CHECK(std::distance(std::filesystem::directory_iterator(dir.path()), {}) == 1);

  std::filesystem::create_symlink(path, dir.file("link.c"));
  write_file(dir.file("link.c"), "new");
  CHECK(testing::read_text(path) == "new");
  CHECK(std::filesystem::is_symlink(dir.file("link.c")));
}

TEST_CASE("null does not pass for a number in a JSON kernel") {
  const std::string json = kernel_to_json(
      parse_kernels("kernel k {\nin X: f32[4] range(-2, 3)\nout Y: f32[4]\nY[i] = X[i]\n}")[0]);
  const std::string number = GENERATE(as<std::string>(), R"("low":-2)", R"("high":3)", R"(["4")");
  const size_t at = json.find(number) + number.find_first_of(":[") + 1;
  const std::string text = json.substr(0, at) + "null" + json.substr(json.find_first_of(",]}", at));
  CHECK_THROWS_WITH(kernels_from_json(text, "k.json"),
                    has_text("k.json:1:" + std::to_string(at + 1) + ": error") && has_text("null"));
}

}  // namespace
}  // namespace kerntune::cli
