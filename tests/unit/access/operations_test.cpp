// Health, metrics, limits, draining and reconnecting.
#include <future>
#include <thread>

#include "client/client.h"
#include "grpc/health/v1/health.pb.h"
#include "proto/messages.h"
#include "proto/parse_message.h"
#include "server/rpc/outbox.h"
#include "tests/catch.h"
#include "tests/unit/access/peers.h"

namespace kerntune::testing {
namespace {

using Health = grpc::health::v1::HealthCheckResponse;

constexpr const char* kCheck = "/grpc.health.v1.Health/Check";

Health::ServingStatus next_health(RawCall& call) {
  return parse_message<Health>(call.read().value()).status();
}

struct OpenSite : Site {
  OpenSite() { options.require_tokens = false; }

  static PollResponse poll(const std::string& address, std::vector<TrialResult> results = {}) {
    const bool leaving = !results.empty();
    const PollRequest report{.worker_id = "w1",
                             .offer = generic_cpu("avx2").value(),
                             .results = std::move(results),
                             .leaving = leaving};
    RawCall call(address, {}, "/kerntune.v1.Dispatch/Poll", to_message(report).SerializeAsString());
    return from_message(parse_message<v1::PollResponse>(call.read().value()));
  }

  static Batch take_batch(const std::string& address) {
    std::optional<Batch> batch;
    for (int tries = 0; !batch && tries < 10; ++tries) batch = poll(address).batch;
    return batch.value();
  }

  // Reports 4 ms, and leaves.
  static void hand_in(const std::string& address, const Batch& batch) {
    poll(address, {{batch.trials.at(0).id, {.time_ms = 4, .runs = 3}}});
  }
};

TEST_CASE_METHOD(Site, "probes need no token, and metrics do") {
  options.http = "127.0.0.1:0";
  const Server server(options);
  RawCall check(server.address(), {}, kCheck);
  CHECK(next_health(check) == Health::SERVING);
  grpc::health::v1::HealthCheckRequest unknown;
  unknown.set_service("other");
  CHECK(RawCall(server.address(), {}, kCheck, unknown.SerializeAsString()).finish().code ==
        RpcCode::not_found);

  const std::string& http = server.http_address();
  CHECK(http_get(http, "/healthz").status == 200);
  CHECK(http_get(http, "/readyz").status == 200);
  CHECK(http_get(http, "/other").status == 404);
  CHECK(http_get(http, "/metrics").status == 401);
  CHECK(http_get(http, "/metrics", as(TokenRole::worker)).status == 403);

  Client(server.address(), {as(TokenRole::tune)}).submit(request);
  CHECK_THAT(http_get(http, "/metrics", as(TokenRole::read)).body,
             has_text("kerntune_jobs{state=\"queued\"} 1\n") &&
                 has_text("# TYPE kerntune_leases_lost_total counter\n") &&
                 has_text("Health/Check\",code=\"NOT_FOUND\"} 1\n"));
  CHECK_THROWS_WITH(Server({.db_path = folder.file("second.db"), .http = http}),
                    has_text("already in use"));
}

TEST_CASE_METHOD(OpenSite, "a draining server is not ready, takes no job, and stores what is out") {
  options.http = "127.0.0.1:0";
  options.drain_seconds = 30;
  auto server = std::make_unique<Server>(options);
  const std::string address = server->address();
  const std::string http = server->http_address();
  const Client client(address);
  client.submit(request);
  const Batch batch = take_batch(address);
  RawCall watch(address, {}, "/grpc.health.v1.Health/Watch");
  CHECK(next_health(watch) == Health::SERVING);

  std::jthread stopping([&] { server.reset(); });
  CHECK(next_health(watch) == Health::NOT_SERVING);
  CHECK(watch.finish().code == RpcCode::ok);
  CHECK(http_get(http, "/readyz").status == 503);
  CHECK(http_get(http, "/healthz").status == 200);
  CHECK_THROWS_AS(client.submit(request), ConnectionError);
  hand_in(address, batch);
  stopping.join();

  const Server next(options);
  CHECK(
      Client(next.address()).list_trials(request.kernels[0], {}).trials.at(0).measurement.time_ms ==
      4);
}

TEST_CASE_METHOD(OpenSite, "a client finds its job after a restart, or submits it again") {
  const bool keeps_database = GENERATE(true, false);
  options.listen = "unix:" + folder.file("socket");
  std::optional<Server> server(std::in_place, options);
  const Client client(options.listen);
  std::promise<void> accepted;
  int acceptances = 0;
  std::string notices;
  const auto on_event = [&](const TuneEvent& event) {
    if (event.has_accepted() && ++acceptances == 1) accepted.set_value();
    notices += event.notice();
  };
  auto job = std::async(std::launch::async, [&] { return client.tune(request, {on_event}); });
  accepted.get_future().wait();
  server.reset();
  if (!keeps_database) options.db_path = folder.file("new.db");
  server.emplace(options);
  hand_in(options.listen, take_batch(options.listen));
  const Client other(options.listen);
  other.cancel(other.status().jobs().at(0).id());

  CHECK(job.get().at(0).time_ms == 4);
  CHECK_THAT(notices, has_text("reconnecting"));
  CHECK((notices.find("submitting it again") == std::string::npos) == keeps_database);
  CHECK(client.status().jobs().size() == 1);
}

TEST_CASE_METHOD(OpenSite, "a watcher may leave, and tells an unknown job from a lost server") {
  std::optional<Server> server(std::in_place, options);
  const Client client(server->address(), {.reconnect_seconds = 0.2});
  request.priority = -7;
  const std::string job = client.submit(request);
  CHECK(client.watch(job, {.should_stop = [] { return true; }}).empty());
  const JobStatus status = client.status().jobs().at(0);
  CHECK(status.state() == JobStatus::STATE_QUEUED);
  CHECK(status.priority() == -7);
  CHECK(status.detached());
  CHECK_THROWS_AS(client.watch("nothing"), InputError);
  CHECK_THROWS_AS(client.watch(job, {[&](const TuneEvent&) { server.reset(); }}), ConnectionError);
}

TEST_CASE_METHOD(OpenSite, "too large a request and too much work are refused") {
  options.max_request_bytes = 4096;
  options.policy.max_jobs = 1;
  const Server server(options);
  const Client client(server.address());
  CHECK_THROWS_WITH(client.lookup({std::vector(1000, request.kernels[0])}),
                    has_text("over a limit") && has_text("4096"));
  client.submit(request);
  CHECK_THROWS_WITH(client.submit(request), has_text("over a limit"));
}

TEST_CASE("a slow watcher's queue drops old progress, keeps results, and is bounded") {
  Outbox outbox;
  for (int i = 0; i < 10'000; ++i) outbox.push(std::to_string(i), true);
  outbox.push("result", false);
  outbox.push("later", true);
  std::vector<std::string> left;
  while (!outbox.empty()) left.push_back(outbox.pop());
  REQUIRE(left.size() == Outbox::kLongQueue + 2);
  CHECK(left.front() == "0");
  CHECK(std::vector(left.end() - 3, left.end()) ==
        std::vector<std::string>{"9999", "result", "later"});

  CHECK(outbox.push(std::string(Outbox::kMaxBytes + 1, 'x'), false));
  CHECK_FALSE(outbox.push("more", false));
}

}  // namespace
}  // namespace kerntune::testing
