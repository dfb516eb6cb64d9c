#include <filesystem>
#include <fstream>

#include "server/cache/catalog.h"
#include "tests/catch.h"
#include "tests/unit/cache/examples.h"

namespace kerntune::testing {
namespace {

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  REQUIRE(text.find(from) != std::string::npos);
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// Its lines are the header, a target, a kernel, a winner, a search, a trial and the end.
std::string export_of(const Tuned& tuned) {
  const TempDir folder;
  tuned.add_to(folder.file("from.db"));
  return export_all(folder.file("from.db"));
}

Winner winner_in(const std::string& db) {
  return Store(db).winner(key_of(gemm(64))).value_or(Winner{});
}

TEST_CASE("an import restores what was exported, and adds nothing a second time") {
  const TempDir folder;
  const std::string from = folder.file("from.db");
  const std::string to = folder.file("to.db");
  const Winner winner = Tuned{}.add_to(from);
  Tuned{.kernel = gemm(128), .target = generic_cuda(90), .time_ms = 0.1 + 0.2}.add_to(from);
  Tuned{.target = generic_gpu("opencl").value()}.add_to(from);
  Store(from).connection().execute_script(
      "INSERT INTO tokens VALUES ('private', 'admin', 'private', 1, 0);"
      "INSERT INTO jobs VALUES ('private', 'private', x'00', 0, 1)");
  const std::string text = export_all(from);
  CHECK_THAT(text, !has_text("private") && !has_text("kt_kernel"));

  CHECK(import_text(to, text).added == ResultCounts{3, 3, 3});
  CHECK(winner_in(to).program == winner.program);
  CHECK(Store(to).targets().at(0).target.kind == DeviceKind::opencl);
  CHECK(export_all(to).size() == text.size());
  CHECK(import_text(from, export_all(to)).added == ResultCounts{});

  const ImportReport again = import_text(to, text);
  CHECK(again.read == ResultCounts{3, 3, 3});
  CHECK(again.added == ResultCounts{});

  std::ostringstream out;
  CHECK(export_results(from, out) == ResultCounts{3, 3, 0});
}

TEST_CASE("an export of the first version is read") {
  const TempDir folder;
  const std::string db = folder.file("to.db");
  const ImportReport report =
      import_text(db, read_text(KERNTUNE_SOURCE_DIR "/tests/unit/cache/version_1.jsonl"));
  CHECK(report.read == ResultCounts{2, 2, 2});
  CHECK(report.added == report.read);
  CHECK(winner_in(db).stale());
  CHECK(winner_in(db).score.time_ms == 2);
}

TEST_CASE("what the first release exported after tuning imports whole, and is served") {
  const TempDir folder;
  const std::string db = folder.file("to.db");
  const std::string text = read_text(KERNTUNE_SOURCE_DIR "/tests/unit/cache/first_release.jsonl");
  CHECK(import_text(db, text).added == ResultCounts{1, 1, 6});
  Store store(db, Access::read_only);
  const KernelResult found = look_up({{gemm(6, 24, 20)}, {.threads = 1}, true}, {}, store).at(0);
  CHECK(found.schedule == "C: i/3 k i%3:upcast j/8:upcast j%8:vector");
  CHECK_THAT(found.program.value().source, has_text("kt_kernel"));
}

TEST_CASE("exports may be joined, and saved as other tools save text and numbers") {
  const TempDir folder;
  const std::string first = "\xef\xbb\xbf" + replaced(export_of({}), "\n", "\r\n\r\n");
  std::string second = replaced(export_of({.kernel = gemm(32)}), "\n", "\r");
  second = replaced(second, "\"threads\":2", "\"threads\":2.0");
  second.pop_back();
  CHECK(import_text(folder.file("to.db"), first + first + second).added == ResultCounts{2, 2, 2});
}

TEST_CASE("a truncated import is refused, wherever it was cut") {
  const TempDir folder;
  const std::string db = folder.file("to.db");
  Tuned{.kernel = gemm(32)}.add_to(db);
  const std::string before = export_all(db);
  const std::string text = export_of({});
  for (size_t size = 0; size + 1 < text.size(); ++size) {
    if (size % 97 != 0 && text[size] != '\n' && text[size - 1] != '\n') continue;
    INFO(size);
    CHECK_THROWS_WITH(import_text(db, text.substr(0, size)), has_text("truncated"));
  }
  const std::string without_end = text.substr(0, text.rfind("{\"type\":\"end\""));
  CHECK_THROWS_WITH(import_text(db, without_end + text),
                    has_text("in.jsonl:7: the export is truncated"));
  CHECK(export_all(db) == before);
  CHECK(import_text(db, text).added.winners == 1);
}

TEST_CASE("a bad line is named with its cause, and nothing is imported") {
  struct Damage {
    std::string from, to, complaint;
  };
  const std::vector<Damage> cases{
      {"\"version\":1", "\"version\":2", ":1: this export has version 2"},
      {"{\"type\":\"header\"", "\xff\xfe", ":1: this is not UTF-8"},
      {"\"-O2\"", "\"-O2\",\"-fplugin=none.so\"", ":2: the target has the compiler flags"},
      {"\"avx2\"", "\"avx3\"", ":2: no cpu target has the instruction set"},
      {"\"vector_bytes\":32", "\"vector_bytes\":0", ":2: this kind of target cannot have"},
      {"\"threads\":2", "\"threads\":2.5", ":2: 'threads' must be a whole number"},
      {"Example CPU", "Other CPU", ":2: 'key' is not that of this target"},
      {"Example CPU", "\\u001b[2J", ":2: 'model' must be"},
      {"] * B", "] + B", ":3: 'key' is not that of this kernel"},
      {"A[i, k]", "A[i, k + 1]", ":3: text:"},
      {"\"kernel\":\"", "\"kernel\":\"0", ":4: no earlier line holds the kernel"},
      {"\"target\":\"", "\"target\":\"0", ":4: no earlier line holds the target"},
      {"\"s0: ", "\"s0: a9 ", ":4: schedule:1:"},
      {":vector", ":grid", ":4: illegal schedule"},
      {"\"time_ms\":2.0", "\"time_ms\":0", ":4: 'time_ms' must be positive"},
      {"\"time_ms\":2.0", "\"time_ms\":1e999", ":4: a number is too large"},
      {"\"raced\":true", "\"raced\":1", ":4: 'raced' must be true or false"},
      {"\"raced\":true", "\"raced\":", ":4: this is not JSON"},
      {"\"ending\"", "\"end\"", ":5: 'ending' is missing"},
      {"\"ok\"", "\"fine\"", ":6: 'outcome' holds the unknown name 'fine'"},
      {"\"type\":\"trial\"", "\"type\":\"token\"", ":6: no line has the type 'token'"},
      {"\"records\":5", "\"records\":6", ":7: the export should hold 6 records"}};
  const TempDir folder;
  const std::string db = folder.file("to.db");
  const std::string text = export_of({});
  for (const auto& [from, to, complaint] : cases) {
    CHECK_THROWS_WITH(import_text(db, replaced(text, from, to)), has_text("in.jsonl" + complaint));
  }
  CHECK_THROWS_AS(import_text(db, text.substr(text.find('\n'))), InputError);
  CHECK_FALSE(std::filesystem::exists(db));
}

TEST_CASE("source in an import is ignored") {
  const TempDir folder;
  const std::string db = folder.file("to.db");
  import_text(db, replaced(export_of({}), "\"raced\"", "\"source\":\"int planted;\",\"raced\""));
  const Winner winner = winner_in(db);
  CHECK(winner.program == generate(gemm(64), example_cpu(), winner.score.candidate.schedule));
}

TEST_CASE("the current winner beats the stale one, then the faster wins, in any order") {
  const Tuned fast{.time_ms = 1, .created = 1};
  const Tuned slow{.time_ms = 3, .created = 2};
  const Tuned stale{.time_ms = 0.5, .generator = kGeneratorVersion - 1, .created = 3};
  for (const auto& [better, worse] : {std::pair(fast, slow), std::pair(slow, stale)}) {
    for (const auto& [first, second] : {std::pair(better, worse), std::pair(worse, better)}) {
      const TempDir folder;
      first.add_to(folder.file("a.db"));
      import_text(folder.file("a.db"), export_of(second));
      CHECK(winner_in(folder.file("a.db")).created == better.created);
      import_text(folder.file("b.db"), export_of(first) + export_of(second));
      CHECK(winner_in(folder.file("b.db")).created == better.created);
    }
  }
}

TEST_CASE("an import neither crowns a schedule known to be broken nor changes a target") {
  const TempDir folder;
  const std::string db = folder.file("to.db");
  const Tuned imported{.time_ms = 1, .space = {{"upcast.i", {3}}}};
  const Candidate broken = imported.add_to(folder.file("from.db")).score.candidate;
  Tuned{.target = example_cpu(1)}.add_to(folder.file("from.db"));
  Tuned own;
  own.target.limits.l2_bytes *= 2;
  own.add_to(db);
  Store(db).add_trial(key_of(own.kernel),
                      {.candidate = broken, .measurement = {Outcome::wrong_result}});

  CHECK(import_text(db, export_all(folder.file("from.db"))).added.winners == 1);
  CHECK(winner_in(db).score.time_ms == own.time_ms);
  CHECK(Store(db).targets().at(0).target == own.target);
}

TEST_CASE("imported trials that prove the winner wrong depose it") {
  const TempDir folder;
  const std::string ours = folder.file("ours.db");
  const std::string theirs = folder.file("theirs.db");
  const Winner wrong = Tuned{}.add_to(ours);
  const Winner slower = Tuned{.time_ms = 3, .space = {{"upcast.i", {1}}}}.add_to(theirs);
  REQUIRE(slower.score.candidate.schedule != wrong.score.candidate.schedule);
  Store(theirs).add_trial(key_of(gemm(64)), {.candidate = wrong.score.candidate,
                                             .measurement = {Outcome::wrong_result}});
  import_text(ours, export_all(theirs));
  CHECK(winner_in(ours).score.candidate.schedule == slower.score.candidate.schedule);
}

TEST_CASE("another generator's winner becomes stale, and only an older one's history is kept") {
  const TempDir folder;
  const bool is_older = GENERATE(true, false);
  const std::string text = export_of({.generator = kGeneratorVersion + (is_older ? -1 : 1)});
  const ImportReport report = import_text(folder.file("a.db"), text);
  CHECK(report.added == (is_older ? ResultCounts{1, 1, 1} : ResultCounts{1, 0, 0}));
  CHECK(report.skipped == (is_older ? 0 : 2));
  CHECK(winner_in(folder.file("a.db")).stale());
  CHECK(import_text(folder.file("b.db"), replaced(text, ":vector", ":novel")).skipped == 3);
}

TEST_CASE("an import leaves out impossible times, and takes a negative count of runs for none") {
  const TempDir folder;
  const std::string db = folder.file("to.db");
  const std::string honest = replaced(export_of({}), "\"runs\":5", "\"runs\":-5");
  const ImportReport report =
      import_text(db, export_of({.kernel = gemm(32), .time_ms = GENERATE(1e-9, 1e300)}) + honest);
  CHECK(report.impossible == 3);
  CHECK(report.added == ResultCounts{1, 1, 1});
  CHECK(Store(db).trials(key_of(gemm(64))).at(0).measurement.runs == 0);
}

TEST_CASE("what earlier releases stored unchecked can be exported and imported") {
  const TempDir folder;
  const std::string from = folder.file("from.db");
  Tuned odd;
  odd.target.model = "Odd\x1b[2J\nCPU" + std::string(300, 'x');
  odd.add_to(from);
  Store(from).connection().execute_script(
      "UPDATE trials SET runs = -1; UPDATE targets SET device_index = -1");
  Tuned unsafe;
  unsafe.target.flags.emplace_back("-fplugin=none.so");
  unsafe.add_to(from);

  std::string warnings;
  std::ostringstream out;
  export_results(from, out,
                 {.trials = true, .warn = [&](const std::string& text) { warnings += text; }});
  CHECK_THAT(warnings, has_text("left out the target") && has_text("-fplugin"));
  CHECK(import_text(folder.file("to.db"), out.str()).added == ResultCounts{1, 1, 1});
  CHECK(
      Store(folder.file("to.db")).targets().at(0).target.model.starts_with(R"(Odd\x1b[2J\x0aCPU)"));
}

TEST_CASE("an export fails if its database is missing or its output is full") {
  const TempDir folder;
  CHECK_THROWS_WITH(export_all(folder.file("from.db")), has_text("does not exist"));
  Tuned{}.add_to(folder.file("from.db"));
  std::ofstream full("/dev/full");
  CHECK_THROWS_WITH(export_results(folder.file("from.db"), full), has_text("disk is full"));
}

}  // namespace
}  // namespace kerntune::testing
