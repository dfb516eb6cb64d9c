// The real server, through its gRPC services.
#include <grpcpp/grpcpp.h>

#include <filesystem>

#include "kerntune/v1/tuner.grpc.pb.h"
#include "kerntune/v1/worker.grpc.pb.h"
#include "proto/kernel_bytes.h"
#include "proto/messages.h"
#include "server/server.h"
#include "tests/catch.h"
#include "tests/unit/server/rig.h"

namespace kerntune::testing {
namespace {

namespace fs = std::filesystem;

std::shared_ptr<grpc::Channel> channel_to(const Server& server) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(server.address(), grpc::InsecureChannelCredentials(), arguments);
}

// A client and a worker in one, driven step by step.
struct Peer {
  explicit Peer(const Server& server) : channel(channel_to(server)) {}

  // Returns the job's id.
  std::string start(const TuneRequest& request) {
    stream = tuner.Tune(&stream_context, to_message(request));
    v1::TuneEvent first;
    REQUIRE(stream->Read(&first));
    return first.accepted().job_id();
  }

  std::vector<KernelResult> read_results() {
    std::vector<KernelResult> results;
    for (v1::TuneEvent event; stream->Read(&event);) {
      if (event.has_result()) results.push_back(from_message(event.result()));
    }
    CHECK(stream->Finish().ok());
    return results;
  }

  PollResponse poll(uint64_t active_batch = 0, std::vector<TrialResult> results = {}) {
    const PollRequest request{.worker_id = "w1",
                              .worker_name = "first",
                              .offer = fake_cpu(),
                              .active_batch = active_batch,
                              .results = std::move(results)};
    grpc::ClientContext context;
    v1::PollResponse response;
    REQUIRE(dispatch.Poll(&context, to_message(request), &response).ok());
    return from_message(response);
  }

  // Reports 4 ms for the baseline, and stays busy with its batch.
  Batch measure_baseline() {
    Batch batch = poll().batch.value();
    poll(batch.id, {{batch.trials.at(0).id, timed(4)}});
    return batch;
  }

  KernelResult lookup() {
    grpc::ClientContext context;
    v1::LookupResponse response;
    REQUIRE(
        tuner.Lookup(&context, to_message(LookupRequest{{matmul()}, {}, true}), &response).ok());
    return from_message(response).at(0);
  }

  grpc::Status refusal_of(const v1::TuneRequest& request) {
    grpc::ClientContext context;
    const auto events = tuner.Tune(&context, request);
    for (v1::TuneEvent event; events->Read(&event);) continue;
    return events->Finish();
  }

  std::shared_ptr<grpc::Channel> channel;
  v1::Tuner::Stub tuner{channel};
  v1::Dispatch::Stub dispatch{channel};
  grpc::ClientContext stream_context;
  std::unique_ptr<grpc::ClientReader<v1::TuneEvent>> stream;
};

TEST_CASE("a job runs over gRPC, and a stop gives its best so far") {
  const TempDir folder;
  const Server server({.listen = GENERATE("", "127.0.0.1:0"), .db_path = folder.file("cache.db")});
  Peer peer(server);
  v1::StopRequest stop;
  stop.set_job_id(peer.start({.kernels = {matmul()}, .trials = 100}));
  const Batch batch = peer.measure_baseline();
  CHECK(batch.kernel == matmul());
  CHECK(batch.target == fake_cpu());

  grpc::ClientContext stop_context;
  v1::StopResponse stopped;
  CHECK(peer.tuner.Stop(&stop_context, stop, &stopped).ok());
  const KernelResult result = peer.read_results().at(0);
  CHECK(result.time_ms == 4);
  CHECK(result.trials == 1);
  CHECK(result.sizes == matmul().sizes);
  CHECK(result.target == fake_cpu());
  CHECK(peer.lookup().config == result.config);
  CHECK(peer.lookup().program == batch.trials[0].program);

  v1::ListTrialsRequest list;
  *list.mutable_kernel() = to_message(matmul());
  grpc::ClientContext list_context;
  v1::ListTrialsResponse trials;
  CHECK(peer.tuner.ListTrials(&list_context, list, &trials).ok());
  CHECK(from_message(trials).trials.at(0).schedule == result.schedule);
  CHECK(trials.trials(0).phase() == v1::PHASE_BASELINE);

  grpc::ClientContext devices_context;
  v1::ListDevicesResponse devices;
  CHECK(peer.tuner.ListDevices(&devices_context, {}, &devices).ok());
  CHECK(from_message(devices).at(0).worker == "first");
}

TEST_CASE("a client that vanishes stops its job, which keeps its best") {
  const TempDir folder;
  const Server server({.db_path = folder.file("cache.db")});
  Peer peer(server);
  peer.start({.kernels = {matmul()}, .trials = 100});
  const Batch batch = peer.measure_baseline();
  peer.stream_context.TryCancel();
  CHECK(peer.stream->Finish().error_code() == grpc::CANCELLED);
  while (!peer.poll(batch.id).abandon) continue;
  CHECK(peer.lookup().time_ms == 4);
}

TEST_CASE("a server that stops with a job open keeps its result for a read-only one") {
  const TempDir folder;
  ServerOptions options{.db_path = folder.file("cache.db")};
  auto server = std::make_unique<Server>(options);
  Peer peer(*server);
  peer.start({.kernels = {matmul()}, .trials = 100});
  peer.measure_baseline();
  server.reset();

  options.read_only = true;
  const Server reader(options);
  Peer client(reader);
  CHECK(client.lookup().time_ms == 4);
  CHECK_THAT(client.refusal_of(to_message(TuneRequest{{matmul()}})).error_message(),
             has_text("read-only"));
}

TEST_CASE("errors map to statuses") {
  const TempDir folder;
  const Server server({.db_path = folder.file("cache.db"), .policy = {.worker_wait_seconds = 0}});
  Peer peer(server);
  v1::TuneRequest request = to_message(TuneRequest{{matmul()}});
  grpc::StatusCode expected = grpc::INVALID_ARGUMENT;
  SECTION("an empty kernel") { request.add_kernels(); }
  SECTION("too many threads") { request.mutable_target()->set_threads(kMaxThreads + 1); }
  SECTION("an empty target") { request.mutable_target()->mutable_exact(); }
  SECTION("a cause too long for a header") { request.set_strategy(std::string(100'000, '%')); }
  SECTION("an unknown built-in space") { request.set_named_space("roomy"); }
  SECTION("no worker") { expected = grpc::FAILED_PRECONDITION; }
  CHECK(peer.refusal_of(request).error_code() == expected);
}

TEST_CASE("enumerators keep their meaning on the wire") {
  for (int value = v1::OUTCOME_OK; value <= v1::Outcome_MAX; ++value) {
    v1::Measurement message = to_message(timed(1));
    message.set_outcome(static_cast<v1::Outcome>(value));
    std::string name(name_of(from_message(message).outcome));
    for (char& c : name) c = static_cast<char>(std::toupper(c));
    CHECK("OUTCOME_" + name == v1::Outcome_Name(message.outcome()));
  }
  CHECK(to_message(fake_cpu()).kind() == v1::DEVICE_KIND_CPU);
  CHECK(to_message(Target{.cache = CacheMode::cold}).cache() == v1::CACHE_MODE_COLD);
  CHECK_THROWS_AS(from_message(to_message(timed(0))), InputError);
}

TEST_CASE("a GPU's batch and request cross the wire whole") {
  Target gpu = generic_cuda(90);
  gpu.tf32 = true;
  const Program program{"source", 64, {{"first", 4096, 256, 65536}, {"second", 1, 32, 0}}};
  const Batch sent{.kernel = matmul(), .target = gpu, .trials = {{1, program}}, .may_skip = true};
  const Batch batch = from_message(to_message(PollResponse{sent})).batch.value();
  CHECK(batch.target == gpu);
  CHECK(batch.trials.at(0).program == program);
  CHECK(batch.may_skip);

  const TuneRequest request = from_message(
      to_message(TuneRequest{.target = {.tf32 = true}, .search = {.named_space = "kopt"}}));
  CHECK(request.target.tf32);
  CHECK(request.search.named_space == "kopt");
}

TEST_CASE("a stored request is read back whole, and garbage is refused") {
  const TuneRequest request = request_from_bytes(request_bytes(
      {.kernels = {matmul()}, .verify = true, .detach = true, .priority = -3, .client = "ci"}));
  CHECK(request.kernels == std::vector<Tunable>{matmul()});
  CHECK(request.verify);
  CHECK(request.detach);
  CHECK(request.priority == -3);
  CHECK(request.client == "ci");
  CHECK(kernel_from_bytes(kernel_bytes(matmul())) == matmul());
  CHECK_THROWS_AS(request_from_bytes("\xff"), InputError);
  CHECK_THROWS_AS(kernel_from_bytes(""), InputError);
}

TEST_CASE("an absurd GPU or launch is refused") {
  const auto check = [](const std::string& cause, const std::function<void(Target&)>& spoil) {
    Target target = generic_cuda(90);
    spoil(target);
    CHECK_THROWS_WITH(from_message(to_message(target)), has_text(cause));
  };
  check("compute_units", [](Target& t) { t.limits = {}; });
  check("warp_threads", [](Target& t) { t.limits.warp_threads = 64; });
  check("block_threads", [](Target& t) { t.limits.block_threads = INT32_MAX; });
  check("thread_registers", [](Target& t) { t.limits.thread_registers = 0; });
  check("block_registers", [](Target& t) { t.limits.block_registers = 255; });
  check("shared_bytes", [](Target& t) { t.limits.shared_bytes = -1; });
  check("grid_blocks", [](Target& t) { t.limits.grid_blocks = 0; });
  check("threads", [](Target& t) { t.threads = 2; });
  check("sm_90", [](Target& t) { t.isa = "avx2"; });
  check("tf32", [](Target& t) { t = {.tf32 = true}; });
  for (const GpuLaunch& launch : {GpuLaunch{""},
                                  {"f", 0},
                                  {"f", 1, 0},
                                  {"f", 1, 1, -1},
                                  {.function = "f", .grid = {{}, {}, {}, {}}},
                                  {.function = "f", .grid = {{.per_block = 4}}}}) {
    CHECK_THROWS_AS(from_message(to_message(Program{.launches = {launch}})), InputError);
  }
}

TEST_CASE("a program's grid, scalars and prepare step cross the wire") {
  const Program program{
      .launches = {{.function = "f", .grid = {{3, 4}, {2, 8, 1, 16}}, .prepares = true}},
      .prepared_bytes = 64,
      .scalars = {7, 100}};
  CHECK(from_message(to_message(program)) == program);
}

TEST_CASE("an address in use is refused") {
  const TempDir folder;
  const std::string listen =
      GENERATE(true, false) ? "localhost:0" : "unix:" + folder.file("socket");
  const Server first({.listen = listen, .db_path = folder.file("first.db")});
  CHECK_THROWS_WITH(Server({.listen = first.address(), .db_path = folder.file("second.db")}),
                    has_text("already in use") && has_text(first.address()));
  CHECK(Peer(first).lookup().status == ResultStatus::missing);
}

TEST_CASE("a malformed or public address is refused before anything is opened") {
  const TempDir folder;
  const std::string listen = GENERATE("0.0.0.0:0", "[::]:0", ":0", "::1:0", "127.0.0.1",
                                      "127.0.0.1:65536", "127.0.0.1:x", "unix:");
  CHECK_THROWS_AS(Server({.listen = listen, .db_path = folder.file("cache.db")}), InputError);
  CHECK_FALSE(fs::exists(folder.file("cache.db")));
}

TEST_CASE("the private socket is closed to other users, and removed") {
  const TempDir folder;
  fs::path private_folder;
  {
    const Server server({.db_path = folder.file("cache.db")});
    private_folder = fs::path(server.address().substr(std::string("unix:").size())).parent_path();
    CHECK(fs::status(private_folder).permissions() == fs::perms::owner_all);
  }
  CHECK_FALSE(fs::exists(private_folder));
}

TEST_CASE("a worker's counts and messages are made sane on arrival") {
  const PollRequest sent{.worker_id = "w\n",
                         .worker_name = "\x1b[2J",
                         .offer = fake_cpu(),
                         .results = {{1, {.time_ms = 1, .runs = -3, .message = "one\n\x1b"}}},
                         .failure = WorkerFailure{1, "\r"}};
  const PollRequest request = from_message(to_message(sent));
  CHECK(request.worker_id == R"(w\x0a)");
  CHECK(request.worker_name == R"(\x1b[2J)");
  CHECK(request.results.at(0).measurement.runs == 0);
  CHECK(request.results.at(0).measurement.message == "one\n\\x1b");
  CHECK(request.failure.value().message == R"(\x0d)");
}

}  // namespace
}  // namespace kerntune::testing
