#include "server/rpc/rpc_server.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "proto/channel.h"
#include "proto/tuner_types.h"
#include "server/rpc/outbox.h"
#include "tuner/base/error.h"

namespace kerntune {
namespace {

// A status travels percent-encoded in a header, and clients refuse headers of over 8 KB.
constexpr size_t kMaxStatusBytes = 2000;
// gRPC takes in a whole message before it checks the size. Past this, it drops connections.
constexpr size_t kMaxBufferBytes = size_t{4} * kMaxMessageBytes;
constexpr int kMaxCallsPerConnection = 1000;

// What follows an operation. The network thread that takes it from the queue runs and deletes it.
using Step = std::function<void(bool ok)>;

Step* then(Step step) { return new Step(std::move(step)); }

grpc::ByteBuffer buffer_of(const std::string& bytes) {
  const grpc::Slice slice(bytes);
  return {&slice, 1};
}

std::string take_bytes(grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  std::string bytes;
  bytes.reserve(buffer.Length());
  if (buffer.Dump(&slices).ok()) {
    for (const grpc::Slice& slice : slices) {
      bytes.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    }
  }
  buffer.Clear();
  return bytes;
}

// gRPC allows one write at a time, and none after the status. Each pending step owns the call.
class Call final : public RpcCall, public std::enable_shared_from_this<Call> {
 public:
  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream{&context};

  const std::string& method() const override { return context.method(); }
  std::string peer() const override { return context.peer(); }

  std::string_view authorization() const override {
    const auto found = context.client_metadata().find("authorization");
    if (found == context.client_metadata().end()) return {};
    return {found->second.data(), found->second.size()};
  }

  void read(OnMessage on_message) override {
    const std::lock_guard lock(mutex_);
    if (ended_ || status_) return;
    stream.Read(&incoming_, then([self = shared_from_this(),
                                  next = std::move(on_message)](bool ok) {
      attempt(*self, [&] { next(ok ? std::optional(take_bytes(self->incoming_)) : std::nullopt); });
    }));
  }

  void send(std::string message, bool replaceable) override {
    const std::lock_guard lock(mutex_);
    if (ended_ || status_) return;
    if (outbox_.push(std::move(message), replaceable)) return write_next();
    cut_off({RpcCode::resource_exhausted, "the caller does not read its stream"});
  }

  void finish(RpcStatus status) override {
    const std::lock_guard lock(mutex_);
    if (ended_ || status_) return;
    status_ = std::move(status);
    write_next();
  }

  void reply(std::string message) override {
    const std::lock_guard lock(mutex_);
    if (ended_ || status_) return;
    outbox_.push(std::move(message), false);
    status_.emplace();
    write_next();
  }

  void interrupt(RpcStatus status) override {
    const std::lock_guard lock(mutex_);
    if (!ended_ && !status_sent_) cut_off(std::move(status));
  }

  void on_end(OnEnd on_end) override {
    std::unique_lock lock(mutex_);
    if (!ended_) return on_end_.push_back(std::move(on_end));
    lock.unlock();
    tell(on_end);
  }

  // gRPC is done with the call, one way or another.
  void end() {
    std::unique_lock lock(mutex_);
    ended_ = true;
    const std::vector<OnEnd> listeners = std::move(on_end_);
    lock.unlock();
    for (const OnEnd& listener : listeners) tell(listener);
  }

 private:
  // What it reads no longer changes once the call has ended.
  void tell(const OnEnd& listener) const {
    listener(status_ ? status_->code : RpcCode::cancelled, !status_ || cut_off_);
  }

  void cut_off(RpcStatus status) {
    status_ = std::move(status);
    cut_off_ = true;
    outbox_ = {};
    // A status cannot overtake a write, which may be stuck for good.
    if (writing_) context.TryCancel();
    write_next();
  }

  void write_next() {
    if (writing_ || ended_ || status_sent_ || (outbox_.empty() && !status_)) return;
    writing_ = true;
    Step* written = then([self = shared_from_this()](bool ok) {
      const std::lock_guard lock(self->mutex_);
      self->writing_ = !ok;  // Nothing may follow a write that failed.
      self->write_next();
    });
    std::optional<grpc::ByteBuffer> message;
    if (!outbox_.empty()) message = buffer_of(outbox_.pop());
    if (!status_ || !outbox_.empty()) return stream.Write(*message, written);
    status_sent_ = true;
    const grpc::Status status(static_cast<grpc::StatusCode>(status_->code),
                              status_->message.substr(0, kMaxStatusBytes));
    if (message) return stream.WriteAndFinish(*message, {}, status, written);
    stream.Finish(status, written);
  }

  std::mutex mutex_;
  grpc::ByteBuffer incoming_;
  Outbox outbox_;
  std::optional<RpcStatus> status_;
  std::vector<OnEnd> on_end_;
  bool writing_ = false;
  bool status_sent_ = false;
  bool cut_off_ = false;
  bool ended_ = false;
};

std::shared_ptr<grpc::ServerCredentials> security_of(const RpcSettings& settings) {
  if (!settings.keys) return grpc::InsecureServerCredentials();
  quiet_handshake_errors();
  grpc::SslServerCredentialsOptions options(
      settings.client_authorities.empty()
          ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
          : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = settings.client_authorities;
  options.pem_key_cert_pairs.push_back({settings.keys->key, settings.keys->certificates});
  return grpc::SslServerCredentials(options);
}

void configure(grpc::ServerBuilder& builder, const RpcSettings& settings) {
  // By default a second server would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(settings.max_request_bytes);
  builder.SetMaxSendMessageSize(kMaxMessageBytes);
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(kMaxBufferBytes));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);
  // A peer whose machine has gone would otherwise keep its connection and its calls for hours.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 30'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Peers may ping as well, which gRPC by default punishes.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5'000);
}

}  // namespace

struct RpcServer::State {
  // Waits for one more call.
  void accept() {
    const auto call = std::make_shared<Call>();
    Step* ended = then([this, call](bool) {
      call->end();
      step_done();
    });
    call->context.AsyncNotifyWhenDone(ended);
    {
      const std::lock_guard lock(mutex);
      unfinished += 2;
    }
    service.RequestCall(&call->context, &call->stream, queue.get(), queue.get(),
                        then([this, call, ended](bool ok) {
                          if (ok) {
                            accept();
                            serve(call);
                          } else {
                            // gRPC does not report the end of a call that never began.
                            (*std::unique_ptr<Step>(ended))(false);
                          }
                          step_done();
                        }));
  }

  void serve(const CallPtr& call) {
    {
      const std::lock_guard lock(mutex);
      open.insert(call);
    }
    call->on_end([this, weak = std::weak_ptr(call)](RpcCode, bool) {
      const std::lock_guard lock(mutex);
      open.erase(weak.lock());
    });
    attempt(*call, [&] { on_call(call); });
  }

  void step_done() {
    const std::lock_guard lock(mutex);
    if (--unfinished == 0) all_finished.notify_all();
  }

  void run() const {
    void* tag = nullptr;
    for (bool ok = false; queue->Next(&tag, &ok);)
      (*std::unique_ptr<Step>(static_cast<Step*>(tag)))(ok);
  }

  grpc::AsyncGenericService service;
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  std::unique_ptr<grpc::Server> server;
  int port = 0;
  OnCall on_call;
  std::vector<std::jthread> threads;

  std::mutex mutex;
  std::condition_variable all_finished;
  int unfinished = 0;  // Beginnings and ends of calls that are still due.
  std::unordered_set<CallPtr> open;
};

RpcServer::RpcServer(const RpcSettings& settings) : state_(std::make_unique<State>()) {
  grpc::ServerBuilder builder;
  configure(builder, settings);
  builder.AddListeningPort(settings.address, security_of(settings), &state_->port);
  builder.RegisterAsyncGenericService(&state_->service);
  state_->queue = builder.AddCompletionQueue();
  state_->server = builder.BuildAndStart();
  if (!state_->server) {
    state_->queue->Shutdown();
    state_->run();
    throw Error("cannot listen on " + settings.address +
                ": the address is in use, or may not be created there");
  }
}

RpcServer::~RpcServer() { stop({}); }

void RpcServer::start(OnCall on_call) {
  state_->on_call = std::move(on_call);
  const unsigned threads = std::clamp(std::thread::hardware_concurrency(), 2U, 8U);
  for (unsigned i = 0; i < threads; ++i) {
    state_->accept();
    state_->threads.emplace_back(&State::run, state_.get());
  }
}

void RpcServer::stop(std::chrono::milliseconds grace) {
  if (!state_->server) return;
  state_->server->Shutdown(std::chrono::system_clock::now() + grace);
  {
    // No operation may start on a queue that is shut down.
    std::unique_lock lock(state_->mutex);
    state_->all_finished.wait(lock, [&] { return state_->unfinished == 0; });
  }
  state_->queue->Shutdown();
  state_->threads.clear();
  state_->run();
  state_->server.reset();
}

int RpcServer::port() const { return state_->port; }

std::vector<CallPtr> RpcServer::open_calls() const {
  const std::lock_guard lock(state_->mutex);
  return {state_->open.begin(), state_->open.end()};
}

}  // namespace kerntune
