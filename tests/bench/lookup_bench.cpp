// Look-ups in a large database, against the rate of an empty RPC to the same server.
//   lookup_bench DATABASE [RESULTS=1000000] [CLIENTS=4] [SECONDS=10]
// It fills DATABASE if that is missing. The server is a process of its own, to weigh its memory.
#include <fmt/format.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/client_unary_call.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>

#include "db/store.h"
#include "kerntune/v1/tuner.grpc.pb.h"
#include "proto/kernel_message.h"
#include "server/server.h"
#include "tests/bench/large_cache.h"
#include "tuner/base/random.h"

namespace kerntune {
namespace {

constexpr int kKeysPerBatch = 1000;
constexpr int kKernelsPerBatch = 100;
// Cases take turns, so that a change in the machine's speed touches all alike.
constexpr double kSecondsPerTurn = 0.2;

using Clock = std::chrono::steady_clock;

std::vector<std::string> stored_keys(const std::string& path) {
  Store store(path, Access::read_only);
  std::vector<std::string> keys;
  for (Query rows = store.connection().query("SELECT kernel_key FROM winners"); rows.next();)
    keys.push_back(rows.text());
  return keys;
}

// Serves until this object ends. It must be made before this process uses gRPC.
class ServerProcess {
 public:
  explicit ServerProcess(const std::string& db_path) {
    std::array<int, 2> ends{};
    pid_ = socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0 ? fork() : -1;
    if (pid_ < 0) throw Error("cannot start the server");
    socket_ = ends[pid_ == 0 ? 1 : 0];
    close(ends[pid_ == 0 ? 0 : 1]);
    if (pid_ == 0) {
      const Server server({.listen = "127.0.0.1:0", .db_path = db_path});
      send(socket_, server.address().data(), server.address().size(), 0);
      receive();
      _exit(0);
    }
    address_ = receive();
    if (address_.empty()) throw Error("the server did not start");
  }
  ~ServerProcess() {
    close(socket_);
    waitpid(pid_, nullptr, 0);
  }
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;

  const std::string& address() const { return address_; }

  double peak_megabytes() const {
    std::ifstream status(fmt::format("/proc/{}/status", pid_));
    for (std::string word; status >> word && word != "VmHWM:";) continue;
    double kibibytes = 0;
    status >> kibibytes;
    return kibibytes * 1024 / 1e6;
  }

 private:
  std::string receive() const {
    std::string text(256, '\0');
    text.resize(std::max<ssize_t>(0, recv(socket_, text.data(), text.size(), 0)));
    return text;
  }

  pid_t pid_ = 0;
  int socket_ = -1;
  std::string address_;
};

struct Case {
  std::string name;
  std::function<int(Random&)> call;  // Returns how many answers it got.
  int64_t answers = 0;
  double seconds = 0;

  double rate() const { return static_cast<double>(answers) / seconds; }

  void take_turn(int clients, Random& seeds) {
    const Clock::time_point start = Clock::now();
    const auto elapsed = [&] {
      return std::chrono::duration<double>(Clock::now() - start).count();
    };
    std::atomic<int64_t> total = 0;
    std::vector<std::jthread> threads(clients);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&, random = Random(seeds.next())]() mutable {
        while (elapsed() < kSecondsPerTurn) total += call(random);
      });
    }
    threads.clear();
    answers += total;
    seconds += elapsed();
  }
};

void require(const grpc::Status& status) {
  if (!status.ok()) throw Error(status.error_message());
}

// The health check does no work. Its request may be empty, and its answer is not looked at.
int empty_call(grpc::Channel& channel) {
  grpc::ClientContext context;
  v1::StopResponse response;
  require(grpc::internal::BlockingUnaryCall(
      &channel, {"/grpc.health.v1.Health/Check", grpc::internal::RpcMethod::NORMAL_RPC}, &context,
      v1::StopRequest(), &response));
  return 1;
}

int look_up(v1::Tuner::Stub& stub, const v1::LookupRequest& request) {
  grpc::ClientContext context;
  v1::LookupResponse response;
  require(stub.Lookup(&context, request, &response));
  for (const v1::KernelResult& result : response.results()) {
    if (result.status() != v1::KernelResult::STATUS_FOUND) throw Error("a look-up missed");
  }
  return response.results_size();
}

void run(const std::string& path, int clients, double seconds) {
  const ServerProcess server(path);
  const std::vector<std::string> keys = stored_keys(path);
  std::vector<v1::Kernel> stored;
  std::vector<v1::Kernel> unknown;
  for (int index = 0; index < kRealKernels; ++index) {
    stored.push_back(to_message(stored_kernel(index)));
    unknown.push_back(to_message(gemm(1 + index, 300)));
  }
  const auto channel = grpc::CreateChannel(server.address(), grpc::InsecureChannelCredentials());
  const auto stub = v1::Tuner::NewStub(channel);
  const auto by_key = [&](int count) {
    return [&, count](Random& random) {
      v1::LookupRequest request;
      for (int i = 0; i < count; ++i) request.add_keys(random.pick(keys));
      return look_up(*stub, request);
    };
  };
  const auto by_kernel = [&](int count, bool nearest) {
    return [&, count, nearest](Random& random) {
      v1::LookupRequest request;
      request.set_nearest(nearest);
      for (int i = 0; i < count; ++i)
        *request.add_kernels() = random.pick(nearest ? unknown : stored);
      return look_up(*stub, request);
    };
  };
  std::vector<Case> cases{
      {"empty RPC", [&](Random&) { return empty_call(*channel); }},
      {"1 key", by_key(1)},
      {fmt::format("{} keys", kKeysPerBatch), by_key(kKeysPerBatch)},
      {"1 kernel", by_kernel(1, false)},
      {fmt::format("{} kernels", kKernelsPerBatch), by_kernel(kKernelsPerBatch, false)},
      {"1 kernel, nearest", by_kernel(1, true)}};
  Random seeds(1);
  for (Case warm_up : cases) warm_up.take_turn(clients, seeds);
  while (cases[0].seconds * static_cast<double>(cases.size()) < seconds) {
    for (Case& next : cases) next.take_turn(clients, seeds);
  }

  fmt::print("{} results, {} client threads\n", keys.size(), clients);
  for (const Case& done : cases) {
    fmt::print("{:<18} {:>9.0f} a second {:>7.2f} x empty\n", done.name, done.rate(),
               done.rate() / cases[0].rate());
  }
  fmt::print("the server's peak memory: {:.0f} MB\n", server.peak_megabytes());
}

}  // namespace
}  // namespace kerntune

int main(int argc, char** argv) try {
  if (argc < 2) throw kerntune::Error("usage: lookup_bench DATABASE [RESULTS] [CLIENTS] [SECONDS]");
  const auto argument = [&](int index, int usual) {
    return index < argc ? std::stoi(argv[index]) : usual;
  };
  if (!std::filesystem::exists(argv[1])) {
    kerntune::fill(argv[1], std::max(argument(2, 1'000'000), kerntune::kRealKernels + 1));
    execv("/proc/self/exe",
          argv);  // Or else the server would inherit the memory that filling took.
  }
  kerntune::run(argv[1], argument(3, 4), argument(4, 10));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
