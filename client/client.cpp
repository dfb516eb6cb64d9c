#include "client/client.h"

#include <fmt/format.h>
#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "kerntune/v1/tuner.grpc.pb.h"
#include "proto/kernel_message.h"
#include "proto/tuner_message.h"
#include "tuner/base/error.h"

namespace kerntune {
namespace {

using namespace std::chrono_literals;

constexpr auto kConnectLimit = 5s;
// A daemon that was started just before refuses connections for a moment.
constexpr auto kStartingLimit = 1500ms;
constexpr auto kCallLimit = 60s;
constexpr auto kStopLimit = 5s;
constexpr auto kTick = 25ms;

std::chrono::system_clock::time_point after(std::chrono::milliseconds delay) {
  return std::chrono::system_clock::now() + delay;
}

bool is_on_this_machine(std::string_view address) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"unix:", "unix-abstract:", "localhost:", "127.",
                                              "[::1]:", "0.0.0.0:", "[::]:"},
      [&](std::string_view start) { return address.starts_with(start); });
}

std::shared_ptr<grpc::Channel> connect(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  if (is_on_this_machine(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 200);
  auto channel = grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  auto deadline = after(kConnectLimit);
  const auto refused_deadline = after(kStartingLimit);
  for (;;) {
    const grpc_connectivity_state state = channel->GetState(true);
    if (state == GRPC_CHANNEL_READY) return channel;
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) deadline = refused_deadline;
    if (!channel->WaitForStateChange(state, deadline)) {
      throw Error(fmt::format(
          "cannot reach a server at {}; check the address, or start one with `kerntune serve`",
          address));
    }
  }
}

void check(const grpc::Status& status, const std::string& address) {
  const std::string& message = status.error_message();
  switch (status.error_code()) {
    case grpc::StatusCode::OK: return;
    case grpc::StatusCode::INVALID_ARGUMENT: throw InputError(message);
    case grpc::StatusCode::FAILED_PRECONDITION: throw Error(message);
    case grpc::StatusCode::UNAVAILABLE:
    case grpc::StatusCode::CANCELLED:
      throw Error(fmt::format("lost the server at {}: {}", address, message));
    case grpc::StatusCode::DEADLINE_EXCEEDED:
      throw Error(fmt::format("the server at {} does not answer", address));
    case grpc::StatusCode::UNIMPLEMENTED:
      throw Error(fmt::format("the server at {} is not kerntune, or is too old", address));
    default: throw Error(fmt::format("the server at {} failed: {}", address, message));
  }
}

// The Tune call. It is asynchronous so that one thread can both wait for events and keep time.
class TuneStream {
 public:
  // `on_tick` runs during every wait, and may throw to give up.
  TuneStream(v1::Tuner::Stub& stub, const v1::TuneRequest& request, std::function<void()> on_tick)
      : reader_(stub.PrepareAsyncTune(&context_, request, &queue_)), on_tick_(std::move(on_tick)) {}

  ~TuneStream() {
    context_.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) {
    }
  }

  grpc::Status read_all(const std::function<void(const v1::TuneEvent&)>& on_event) {
    reader_->StartCall(this);
    for (bool open = wait(); open;) {
      reader_->Read(&event_, this);
      open = wait();
      if (open) on_event(event_);
    }
    reader_->Finish(&status_, this);
    wait();
    return status_;
  }

 private:
  // Whether the pending operation succeeded.
  bool wait() {
    void* tag = nullptr;
    bool ok = false;
    while (queue_.AsyncNext(&tag, &ok, next_tick_) == grpc::CompletionQueue::TIMEOUT) tick();
    if (std::chrono::system_clock::now() >= next_tick_) tick();
    return ok;
  }

  void tick() {
    next_tick_ = after(kTick);
    on_tick_();
  }

  grpc::ClientContext context_;
  grpc::CompletionQueue queue_;
  v1::TuneEvent event_;
  grpc::Status status_;
  std::unique_ptr<grpc::ClientAsyncReader<v1::TuneEvent>> reader_;
  std::function<void()> on_tick_;
  std::chrono::system_clock::time_point next_tick_ = after(kTick);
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
  std::string address;
  std::unique_ptr<v1::Tuner::Stub> stub;

  template <typename Request, typename Response>
  Response call(grpc::Status (v1::Tuner::Stub::*method)(grpc::ClientContext*, const Request&,
                                                        Response*),
                const Request& request, std::chrono::milliseconds limit = kCallLimit) const {
    grpc::ClientContext context;
    context.set_deadline(after(limit));
    Response response;
    check((*stub.*method)(&context, request, &response), address);
    return response;
  }
};

Client::Client(const std::string& address)
    : state_(std::make_unique<State>(State{address, v1::Tuner::NewStub(connect(address))})) {}

Client::~Client() = default;

std::vector<KernelResult> Client::tune(const TuneRequest& request,
                                       const TuneObserver& observer) const {
  std::string job_id;
  std::optional<std::chrono::system_clock::time_point> stop_deadline;
  const auto on_tick = [&] {
    if (!stop_deadline && observer.should_stop && observer.should_stop()) {
      stop_deadline = after(kStopLimit);
    }
    if (!stop_deadline) return;
    if (std::chrono::system_clock::now() > *stop_deadline) {
      throw Error(fmt::format("the server at {} does not answer", state_->address));
    }
    if (job_id.empty()) return;
    v1::StopRequest stop;
    stop.set_job_id(std::exchange(job_id, {}));
    state_->call(&v1::Tuner::Stub::Stop, stop, kStopLimit);
  };

  std::vector<KernelResult> results;
  const auto on_event = [&](const v1::TuneEvent& message) {
    const std::optional<TuneEvent> event = from_message(message);
    if (!event) return;
    if (const auto* accepted = std::get_if<JobAccepted>(&*event)) job_id = accepted->job_id;
    if (const auto* result = std::get_if<KernelResult>(&*event)) results.push_back(*result);
    if (observer.on_event) observer.on_event(*event);
  };
  TuneStream stream(*state_->stub, to_message(request), on_tick);
  check(stream.read_all(on_event), state_->address);
  return in_request_order(std::move(results), request.kernels.size(), state_->address);
}

std::vector<KernelResult> Client::lookup(const LookupRequest& request) const {
  return in_request_order(from_message(state_->call(&v1::Tuner::Stub::Lookup, to_message(request))),
                          request.kernels.size(), state_->address);
}

TrialList Client::list_trials(const Kernel& kernel, const TargetQuery& target) const {
  v1::ListTrialsRequest request;
  *request.mutable_kernel() = to_message(kernel);
  *request.mutable_target() = to_message(target);
  return from_message(state_->call(&v1::Tuner::Stub::ListTrials, request));
}

std::vector<Device> Client::list_devices() const {
  return from_message(state_->call(&v1::Tuner::Stub::ListDevices, v1::ListDevicesRequest()));
}

}  // namespace kerntune
