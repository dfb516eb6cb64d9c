#include "worker/server_link.h"

#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "kerntune/v1/worker.grpc.pb.h"
#include "proto/tuner_types.h"
#include "proto/worker_message.h"
#include "tuner/base/error.h"

namespace kerntune {
namespace {

constexpr std::chrono::milliseconds kReconnectWait{300};

bool is_refusal(grpc::StatusCode code) {
  return code == grpc::StatusCode::INVALID_ARGUMENT || code == grpc::StatusCode::UNIMPLEMENTED ||
         code == grpc::StatusCode::UNAUTHENTICATED || code == grpc::StatusCode::PERMISSION_DENIED;
}

}  // namespace

struct ServerLink::Channel {
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<v1::Dispatch::Stub> stub;
};

ServerLink::ServerLink(const std::string& address) : address_(address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // gRPC's own back-off grows to two minutes, which would leave a restarted server without workers.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  // A web proxy in the environment is not meant for a server on this machine or network.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const auto channel =
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  channel_ = std::make_unique<Channel>(Channel{channel, v1::Dispatch::NewStub(channel)});
}

ServerLink::~ServerLink() = default;

PollOutcome ServerLink::poll(const PollRequest& request, std::chrono::milliseconds patience,
                             const std::stop_token& stop) {
  // gRPC reconnects only every 5 s unless a thread waits on the channel.
  if (channel_->channel->GetState(true) != GRPC_CHANNEL_READY) {
    channel_->channel->WaitForConnected(std::chrono::system_clock::now() + kReconnectWait);
  }
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + patience);
  const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
  v1::PollResponse message;
  const grpc::Status status = channel_->stub->Poll(&context, to_message(request), &message);
  if (is_refusal(status.error_code())) {
    const bool foreign = status.error_code() == grpc::StatusCode::UNIMPLEMENTED;
    throw Error(foreign ? address_ + " is not a kerntune server"
                        : address_ + " refused this worker: " + status.error_message());
  }
  if (!status.ok()) return {.trouble = status.error_message()};
  try {
    return {.answered = true, .response = from_message(message)};
  } catch (const InputError& error) {
    const std::string cause = "the worker cannot read its batch, and may need upgrading: ";
    return {.answered = true,
            .unreadable = WorkerFailure{message.batch().id(), cause + error.what()}};
  }
}

}  // namespace kerntune
