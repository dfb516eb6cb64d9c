#include "tests/unit/access/peers.h"

#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <httplib.h>

#include "proto/channel.h"

namespace kerntune::testing {

struct RawCall::State {
  bool wait() {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  }

  ServerChannel server;
  grpc::CompletionQueue queue{};
  grpc::ClientContext context{};
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream{};
};

RawCall::RawCall(const std::string& address, const Credentials& credentials,
                 const std::string& method, const std::string& request)
    : state_(new State{{address, credentials, /*use_proxy=*/false}}) {
  State& call = *state_;
  call.server.sign(call.context);
  call.context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(30));
  call.stream =
      grpc::GenericStub(call.server.channel()).PrepareCall(&call.context, method, &call.queue);
  call.stream->StartCall(this);
  if (!call.wait()) return;
  const grpc::Slice slice(request);
  call.stream->WriteLast(grpc::ByteBuffer(&slice, 1), {}, this);
  call.wait();
}

RawCall::~RawCall() {
  state_->context.TryCancel();
  state_->queue.Shutdown();
  state_->wait();
}

std::optional<std::string> RawCall::read() {
  grpc::ByteBuffer buffer;
  grpc::Slice slice;
  state_->stream->Read(&buffer, this);
  if (!state_->wait() || !buffer.DumpToSingleSlice(&slice).ok()) return std::nullopt;
  return std::string(slice.begin(), slice.end());
}

RpcStatus RawCall::finish() {
  while (read()) continue;
  grpc::Status status;
  state_->stream->Finish(&status, this);
  state_->wait();
  return {static_cast<RpcCode>(status.error_code()), status.error_message()};
}

HttpAnswer http_get(const std::string& address, const std::string& path,
                    const Credentials& credentials,
                    const std::map<std::string, std::string>& headers) {
  httplib::Client client((credentials.uses_tls() ? "https://" : "http://") + address,
                         credentials.cert_file, credentials.key_file);
  if (credentials.uses_tls()) client.set_ca_cert_path(credentials.ca_file);
  if (!credentials.token.empty()) client.set_bearer_token_auth(credentials.token);
  const httplib::Result result = client.Get(path, httplib::Headers(headers.begin(), headers.end()));
  return result ? HttpAnswer{result->status, result->body} : HttpAnswer{};
}

}  // namespace kerntune::testing
