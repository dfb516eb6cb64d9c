#include "worker/server_link.h"

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include "kerntune/v1/worker.grpc.pb.h"
#include "proto/messages.h"
#include "tuner/base/error.h"
#include "worker/device/posix.h"

namespace kerntune {
namespace {

constexpr std::chrono::milliseconds kReconnectWait{300};
constexpr std::chrono::seconds kPiecePatience{60};

bool is_refusal(grpc::StatusCode code) {
  return code == grpc::StatusCode::INVALID_ARGUMENT || code == grpc::StatusCode::UNIMPLEMENTED ||
         code == grpc::StatusCode::UNAUTHENTICATED || code == grpc::StatusCode::PERMISSION_DENIED;
}

}  // namespace

// A web proxy in the environment is not meant for a server on this machine or network.
ServerLink::ServerLink(const std::string& address, const Credentials& credentials)
    : server_(address, credentials, /*use_proxy=*/false) {}

std::string ServerLink::explain(const std::string& trouble) const {
  if (server_.channel()->GetState(false) != GRPC_CHANNEL_TRANSIENT_FAILURE) return trouble;
  std::string fault = server_.tls_fault();
  if (fault.empty()) return trouble;
  // A server that used to answer may be in the middle of renewing its certificate.
  if (has_answered_) return fault;
  throw Error("cannot connect to the server at " + server_.address() + ": " + fault);
}

std::string ServerLink::get_data(const std::string& hash, int64_t offset,
                                 const std::stop_token& stop) const {
  v1::GetDataRequest request;
  request.set_hash(hash);
  request.set_offset(offset);
  for (; !stop.stop_requested(); sleep_unless_stopped(kReconnectWait, stop)) {
    grpc::ClientContext context;
    server_.sign(context);
    context.set_deadline(std::chrono::system_clock::now() + kPiecePatience);
    const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
    v1::GetDataResponse response;
    const grpc::Status status =
        v1::Dispatch::Stub(server_.channel()).GetData(&context, request, &response);
    if (status.ok()) return std::move(*response.mutable_piece());
    const grpc::StatusCode code = status.error_code();
    if (code != grpc::UNAVAILABLE && code != grpc::CANCELLED && code != grpc::DEADLINE_EXCEEDED) {
      throw KernelError(status.error_message());
    }
  }
  throw Stopped();
}

PollOutcome ServerLink::poll(const PollRequest& request, std::chrono::milliseconds patience,
                             const std::stop_token& stop) {
  // gRPC reconnects only every 5 s unless a thread waits on the channel.
  if (server_.channel()->GetState(true) != GRPC_CHANNEL_READY) {
    server_.channel()->WaitForConnected(std::chrono::system_clock::now() + kReconnectWait);
  }
  grpc::ClientContext context;
  server_.sign(context);
  context.set_deadline(std::chrono::system_clock::now() + patience);
  const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
  v1::PollResponse message;
  const grpc::Status status =
      v1::Dispatch::Stub(server_.channel()).Poll(&context, to_message(request), &message);
  if (is_refusal(status.error_code())) {
    const bool foreign = status.error_code() == grpc::StatusCode::UNIMPLEMENTED;
    throw Error(foreign ? server_.address() + " is not a kerntune server"
                        : server_.address() + " refused this worker: " + status.error_message());
  }
  if (!status.ok()) {
    if (stop.stop_requested() || request.leaving) return {.trouble = status.error_message()};
    return {.trouble = explain(status.error_message())};
  }
  has_answered_ = true;
  try {
    return {.answered = true, .response = from_message(message)};
  } catch (const InputError& error) {
    const std::string cause = "the worker cannot read its batch, and may need upgrading: ";
    return {.answered = true,
            .unreadable = WorkerFailure{message.batch().id(), cause + error.what()}};
  }
}

}  // namespace kerntune
