#include "client/client.h"

#include <fmt/format.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <map>
#include <optional>
#include <thread>
#include <utility>

#include "kerntune/v1/tuner.grpc.pb.h"
#include "proto/channel.h"
#include "proto/messages.h"
#include "tuner/base/error.h"
#include "tuner/base/printable.h"

namespace kerntune {
namespace {

using namespace std::chrono_literals;
using TimePoint = std::chrono::system_clock::time_point;

constexpr auto kConnectLimit = 5s;
// A daemon that was started just before refuses connections for a moment.
constexpr auto kStartingLimit = 1500ms;
constexpr auto kCallLimit = 60s;
// After the last piece, the server hashes the whole file.
constexpr auto kPieceLimit = 600s;
constexpr auto kStopLimit = 5s;
constexpr auto kTick = 25ms;
constexpr auto kRetryPause = 100ms;
// A stream that lasts this long shows that the server is back.
constexpr auto kSteadyStream = 1s;

TimePoint now() { return std::chrono::system_clock::now(); }
TimePoint after(std::chrono::milliseconds delay) { return now() + delay; }

void connect(const ServerChannel& server) {
  const auto unreachable = [&](const std::string& advice) {
    return ConnectionError(fmt::format("cannot reach a server at {}{}", server.address(), advice));
  };
  auto deadline = after(kConnectLimit);
  const auto refused_deadline = after(kStartingLimit);
  for (;;) {
    const grpc_connectivity_state state = server.channel()->GetState(true);
    if (state == GRPC_CHANNEL_READY) return;
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) {
      deadline = refused_deadline;
      if (const std::string fault = server.tls_fault(); !fault.empty())
        throw unreachable(": " + fault);
    }
    if (!server.channel()->WaitForStateChange(state, deadline)) {
      throw unreachable(
          "; check that a daemon has it as --listen, or start one with `kerntune serve`");
    }
  }
}

ConnectionError no_answer(const std::string& address) {
  return ConnectionError{fmt::format("the server at {} does not answer", address)};
}

bool is_lost(const grpc::Status& status) {
  return status.error_code() == grpc::UNAVAILABLE || status.error_code() == grpc::CANCELLED;
}

void check(const grpc::Status& status, const std::string& address) {
  const std::string& message = status.error_message();
  if (is_lost(status)) {
    throw ConnectionError(fmt::format("lost the server at {}: {}", address, message));
  }
  switch (status.error_code()) {
    case grpc::OK: return;
    case grpc::INVALID_ARGUMENT:
    case grpc::NOT_FOUND: throw InputError(message);
    case grpc::FAILED_PRECONDITION: throw Error(message);
    case grpc::UNAUTHENTICATED:
      throw AccessError(fmt::format("the server at {} refused the call: {}", address, message));
    case grpc::PERMISSION_DENIED:
      throw RoleError(fmt::format("the server at {} refused the call: {}", address, message));
    case grpc::RESOURCE_EXHAUSTED:
      throw Error(
          fmt::format("the request is over a limit of the server at {}: {}", address, message));
    case grpc::DEADLINE_EXCEEDED: throw no_answer(address);
    case grpc::UNIMPLEMENTED:
      throw Error(fmt::format("the server at {} is not kerntune, or is too old", address));
    default: throw Error(fmt::format("the server at {} failed: {}", address, message));
  }
}

// One call of Tune or Watch. It is asynchronous so that one thread can both wait for events and
// keep time.
class EventStream {
 public:
  using OnEvent = std::function<void(const TuneEvent&)>;

  // `keep_going` runs during every wait. It may return false to cancel the call, or throw.
  EventStream(const ServerChannel& server, std::function<bool()> keep_going)
      : keep_going_(std::move(keep_going)) {
    server.sign(context_);
  }

  ~EventStream() {
    context_.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  grpc::Status tune(v1::Tuner::Stub& stub, const v1::TuneRequest& request,
                    const OnEvent& on_event) {
    reader_ = stub.PrepareAsyncTune(&context_, request, &queue_);
    return read_all(on_event);
  }

  grpc::Status watch(v1::Tuner::Stub& stub, const std::string& job_id, const OnEvent& on_event) {
    v1::WatchRequest request;
    request.set_job_id(job_id);
    reader_ = stub.PrepareAsyncWatch(&context_, request, &queue_);
    return read_all(on_event);
  }

 private:
  grpc::Status read_all(const OnEvent& on_event) {
    reader_->StartCall(this);
    for (bool open = wait(); open;) {
      reader_->Read(&event_, this);
      open = wait();
      if (event_.has_notice()) event_.set_notice(printable_lines(event_.notice()));
      if (open) on_event(event_);
    }
    reader_->Finish(&status_, this);
    wait();
    return status_;
  }

  // Whether the pending operation succeeded.
  bool wait() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_.AsyncNext(&tag, &ok, next_tick_) == grpc::CompletionQueue::TIMEOUT) tick();
    if (now() >= next_tick_) tick();
    return ok;
  }

  void tick() {
    next_tick_ = after(kTick);
    if (!keep_going_()) context_.TryCancel();
  }

  grpc::ClientContext context_;
  grpc::CompletionQueue queue_;
  v1::TuneEvent event_;
  grpc::Status status_;
  std::unique_ptr<grpc::ClientAsyncReader<v1::TuneEvent>> reader_;
  std::function<bool()> keep_going_;
  TimePoint next_tick_ = after(kTick);
};

std::vector<KernelResult> in_request_order(std::vector<KernelResult> results, size_t kernels,
                                           const std::string& address) {
  std::ranges::sort(results, {}, &KernelResult::index);
  bool complete = results.size() == kernels;
  for (size_t i = 0; complete && i < kernels; ++i) complete = results[i].index == i;
  if (!complete) throw Error(fmt::format("the server at {} left out a kernel's result", address));
  return results;
}

}  // namespace

struct Client::State {
  State(const std::string& address, const ClientOptions& options)
      : server(address, options.credentials, /*use_proxy=*/true),
        reconnect_limit(std::chrono::duration_cast<std::chrono::milliseconds>(
            std::chrono::duration<double>(options.reconnect_seconds))) {
    connect(server);
  }

  template <typename Request, typename Response>
  Response call(grpc::Status (v1::Tuner::Stub::*method)(grpc::ClientContext*, const Request&,
                                                        Response*),
                const Request& request, std::chrono::milliseconds limit = kCallLimit) {
    grpc::ClientContext context;
    server.sign(context);
    context.set_deadline(after(limit));
    Response response;
    check((stub.*method)(&context, request, &response), server.address());
    return response;
  }

  void stop(const std::string& job_id, std::chrono::milliseconds limit) {
    v1::StopRequest request;
    request.set_job_id(job_id);
    call(&v1::Tuner::Stub::Stop, request, limit);
  }

  ServerChannel server;
  std::chrono::milliseconds reconnect_limit;
  v1::Tuner::Stub stub{server.channel()};
};

// Follows one job to its end, over as many calls as it takes.
class Client::Follower {
 public:
  // For a job of this client's own, which it submits and may stop.
  Follower(State& client, const TuneObserver& observer, v1::TuneRequest request)
      : client_(client), observer_(observer), request_(std::move(request)) {}
  Follower(State& client, const TuneObserver& observer, std::string job_id)
      : client_(client), observer_(observer), job_id_(std::move(job_id)) {}

  std::vector<KernelResult> run() {
    grpc::Status status = follow();
    while (accepted_ && !stop_deadline_ &&
           (is_lost(status) ? wait_for_server() : forgot_job(status))) {
      status = follow();
    }
    if (request_ || !stop_deadline_) check(status, client_.server.address());
    std::vector<KernelResult> results;
    results.reserve(results_.size());
    for (auto& [index, result] : results_) results.push_back(std::move(result));
    return results;
  }

 private:
  // One call, to its end.
  grpc::Status follow() {
    const TimePoint start = now();
    EventStream stream(client_.server, [this] { return keep_going(); });
    const auto on_event = [this](const TuneEvent& event) { hear(event); };
    heard_ = false;
    grpc::Status status = request_ && job_id_.empty()
                              ? stream.tune(client_.stub, *request_, on_event)
                              : stream.watch(client_.stub, job_id_, on_event);
    if (heard_ && now() - start > kSteadyStream) give_up_at_.reset();
    return status;
  }

  void hear(const TuneEvent& event) {
    accepted_ = heard_ = true;
    if (event.has_accepted()) job_id_ = event.accepted().job_id();
    if (event.has_result()) results_[event.result().index()] = from_message(event.result());
    if (observer_.on_event) observer_.on_event(event);
  }

  void notify(std::string text) const {
    if (observer_.on_event) observer_.on_event(notice(std::move(text)));
  }

  bool wants_to_stop() {
    if (!stop_deadline_ && observer_.should_stop && observer_.should_stop()) {
      stop_deadline_ = after(kStopLimit);
    }
    return stop_deadline_.has_value();
  }

  // A job that is told to stop still sends its best so far.
  bool keep_going() {
    if (!wants_to_stop()) return true;
    if (!request_) return false;
    if (now() > *stop_deadline_) throw no_answer(client_.server.address());
    if (!job_id_.empty() && !std::exchange(stop_sent_, true)) client_.stop(job_id_, kStopLimit);
    return true;
  }

  // Returns whether to call again.
  bool wait_for_server() {
    if (client_.reconnect_limit <= 0s) return false;
    if (!give_up_at_) {
      give_up_at_ = after(client_.reconnect_limit);
      notify(fmt::format("lost the server at {}; reconnecting", client_.server.address()));
    }
    // A server that is draining stays connected, and refuses at once.
    std::this_thread::sleep_for(kRetryPause);
    while (!wants_to_stop() && now() < *give_up_at_) {
      if (client_.server.channel()->WaitForConnected(after(kTick))) return true;
    }
    return false;
  }

  // Returns whether to submit the job again. Its stored trials are not measured twice.
  bool forgot_job(const grpc::Status& status) {
    if (status.error_code() != grpc::NOT_FOUND || !request_ || job_id_.empty()) return false;
    notify(fmt::format("the server no longer has job {}; submitting it again", job_id_));
    job_id_.clear();
    return true;
  }

  State& client_;
  const TuneObserver& observer_;
  std::optional<v1::TuneRequest> request_;
  std::string job_id_;
  std::map<int, KernelResult> results_;
  bool accepted_ = false;  // Whether any call has had an event.
  bool heard_ = false;     // Whether the latest has.
  std::optional<TimePoint> give_up_at_;
  std::optional<TimePoint> stop_deadline_;
  bool stop_sent_ = false;
};

Client::Client(const std::string& address, const ClientOptions& options)
    : state_(std::make_unique<State>(address, options)) {}

Client::~Client() = default;

std::vector<KernelResult> Client::tune(const TuneRequest& request,
                                       const TuneObserver& observer) const {
  v1::TuneRequest message = to_message(request);
  message.set_detach(false);
  return in_request_order(Follower(*state_, observer, std::move(message)).run(),
                          request.kernels.size(), state_->server.address());
}

std::string Client::submit(const TuneRequest& request) const {
  v1::TuneRequest message = to_message(request);
  message.set_detach(true);
  std::string job_id;
  const auto on_event = [&](const TuneEvent& event) {
    if (event.has_accepted()) job_id = event.accepted().job_id();
  };
  const TimePoint deadline = after(kCallLimit);
  EventStream stream(state_->server, [&] { return now() < deadline; });
  const grpc::Status status = stream.tune(state_->stub, message, on_event);
  if (!job_id.empty()) return job_id;
  check(status, state_->server.address());
  throw Error(fmt::format("the server at {} gave no job id", state_->server.address()));
}

std::vector<KernelResult> Client::watch(const std::string& job_id,
                                        const TuneObserver& observer) const {
  return Follower(*state_, observer, job_id).run();
}

bool Client::put_data(const std::string& hash, const std::string& path) const {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  v1::PutDataRequest request;
  request.set_hash(hash);
  request.set_size(file.tellg());
  while (file) {
    request.set_offset(state_->call(&v1::Tuner::Stub::PutData, request, kPieceLimit).received());
    if (request.offset() >= request.size()) return !request.piece().empty();
    std::string& piece = *request.mutable_piece();
    piece.resize(std::min(kPieceBytes, request.size() - request.offset()));
    file.seekg(request.offset()).read(piece.data(), std::ssize(piece));
  }
  throw Error(fmt::format("cannot read {}", path));
}

void Client::cancel(const std::string& job_id) const { state_->stop(job_id, kCallLimit); }

FarmStatus Client::status() const {
  FarmStatus status = state_->call(&v1::Tuner::Stub::Status, v1::StatusRequest());
  // An older server passes on whatever its workers and clients sent.
  for (JobStatus& job : *status.mutable_jobs()) {
    job.set_reason(printable_lines(job.reason()));
    job.set_client(printable(job.client()));
  }
  for (WorkerStatus& worker : *status.mutable_workers()) {
    worker.set_last_error(printable_lines(worker.last_error()));
  }
  return status;
}

std::vector<KernelResult> Client::lookup(const LookupRequest& request) const {
  return in_request_order(from_message(state_->call(&v1::Tuner::Stub::Lookup, to_message(request))),
                          request.kernels.size() + request.keys.size(), state_->server.address());
}

TrialList Client::list_trials(const Tunable& kernel, const TargetQuery& target,
                              bool include_context) const {
  v1::ListTrialsRequest request;
  request.set_include_context(include_context);
  *request.mutable_kernel() = to_message(kernel);
  *request.mutable_target() = to_message(target);
  return from_message(state_->call(&v1::Tuner::Stub::ListTrials, request));
}

std::vector<Device> Client::list_devices() const {
  return from_message(state_->call(&v1::Tuner::Stub::ListDevices, v1::ListDevicesRequest()));
}

}  // namespace kerntune
