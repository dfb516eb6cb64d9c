// The installed client library, against a real daemon.
#include <kerntune/client.h>

#include "tests/catch.h"
#include "tests/integration/cli/sandbox.h"

namespace kerntune::testing {
namespace {

using client::Cause;
using client::Query;
using client::Session;

template <typename Call>
void check_failure(Cause cause, const std::string& text, const Call& call) {
  try {
    call();
    FAIL("nothing was thrown for: " << text);
  } catch (const client::Error& error) {
    CHECK_THAT(error.what(), has_text(text));
    CHECK(error.cause() == cause);
  }
}

TEST_CASE("a session tunes, looks up and reads source as the commands do") {
  Sandbox sandbox;
  const Daemon daemon(sandbox);
  const Process worker(sandbox, {"worker", "--device", "cpu"});
  const Session session(daemon.address);
  const Query query{.file = sandbox.file("gemm.kern"), .device = "cpu", .threads = 1};
  CHECK_FALSE(session.lookup(query).at(0).found);
  CHECK_FALSE(session.source(query));

  double fraction = 0;
  const client::Result tuned =
      session.tune(query, {.trials = 3, .on_progress = [&](double done) { fraction = done; }})
          .at(0);
  CHECK((tuned.found && !tuned.cached && tuned.trials == 3 && fraction > 0));
  CHECK_THAT(tuned.target, has_text("1 thread"));
  const client::Result found = session.lookup({.text = kGemm, .threads = 1}).at(0);
  CHECK((found.cached && found.time_ms == tuned.time_ms && found.schedule == tuned.schedule));

  const client::Source source = session.source(query, "mine").value_or(client::Source{});
  CHECK(source.code ==
        sandbox.output({"emit", "gemm.kern", "--threads", "1", "--symbol", "mine", "-o", "-"}));
  CHECK_FALSE(source.flags.empty());
}

TEST_CASE("a submitted job can be cancelled, and a running one stopped") {
  Sandbox sandbox;
  const Daemon daemon(sandbox, {"--worker-wait", "1h"});
  const Session session(daemon.address);
  session.cancel(session.submit({.text = kGemm}));
  CHECK_THAT(sandbox.output({"status"}), has_text("cancelled"));
  CHECK_FALSE(session.tune({.text = kGemm}, {.should_stop = [] { return true; }}).at(0).found);
}

TEST_CASE("a session's errors have their cause") {
  Sandbox sandbox;
  const Daemon daemon(sandbox, {"--require-tokens"});
  const Session session(daemon.address);
  const auto check_refused = [&](const Query& query, const std::string& text) {
    check_failure(Cause::input, text, [&] { session.source(query); });
  };
  check_refused({}, "either a file or a text");
  check_refused({.file = sandbox.file("absent.kern")}, "No such file");
  check_refused({.file = sandbox.file(".")}, "Is a directory");
  check_refused({.text = "kernel {"}, "<text>:1:8");
  check_refused({.text = kGemm, .kernel = "other"}, "no kernel 'other'");
  check_refused({.text = kGemm, .sizes = {{"Z", 1}}}, "a size 'Z'");
  check_failure(Cause::access, "token", [&] { session.lookup({.text = kGemm}); });
  check_failure(Cause::connection, "absent", [&] { Session("unix:" + sandbox.file("absent")); });
}

}  // namespace
}  // namespace kerntune::testing
