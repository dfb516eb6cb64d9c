#include "proto/channel.h"

#include <fmt/format.h>
#include <grpc/support/log.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "proto/address.h"
#include "proto/tls_files.h"
#include "proto/tls_probe.h"
#include "proto/tuner_types.h"
#include "tuner/base/error.h"

namespace kerntune {
namespace {

constexpr size_t kMaxTokenBytes = 256;

std::shared_ptr<grpc::ChannelCredentials> security_of(const Credentials& credentials) {
  if (!credentials.uses_tls()) return grpc::InsecureChannelCredentials();
  quiet_handshake_errors();
  grpc::SslCredentialsOptions options;
  if (!credentials.ca_file.empty()) options.pem_root_certs = read_certificates(credentials.ca_file);
  if (!credentials.cert_file.empty() || !credentials.key_file.empty()) {
    KeyPair pair = read_key_pair(credentials.cert_file, credentials.key_file);
    options.pem_cert_chain = std::move(pair.certificates);
    options.pem_private_key = std::move(pair.key);
  }
  return grpc::SslCredentials(options);
}

void print_unless_handshake(gpr_log_func_args* line) {
  if (std::string_view(line->file).find("/tsi/") != std::string_view::npos) return;
  std::fprintf(stderr, "gRPC: %s:%d: %s\n", line->file, line->line, line->message);
}

}  // namespace

void check_token(const std::string& address, const Credentials& credentials) {
  const std::string& token = credentials.token;
  if (token.size() > kMaxTokenBytes ||
      std::ranges::any_of(token, [](char c) { return c <= ' ' || c > '~'; })) {
    throw InputError(
        "the token is malformed; it is one word, as `kerntune token create` printed it");
  }
  if (!token.empty() && !credentials.uses_tls() && !is_on_this_machine(address)) {
    throw InputError(fmt::format(
        "refusing to send a token to {} in plain text; give --tls or --tls-ca, or no token",
        address));
  }
}

void quiet_handshake_errors() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function(print_unless_handshake);
  });
}

ServerChannel::ServerChannel(std::string address, Credentials credentials, bool use_proxy)
    : address_(std::move(address)), credentials_(std::move(credentials)) {
  check_token(address_, credentials_);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxMessageBytes);
  if (!use_proxy || is_on_this_machine(address_)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Otherwise the channels of a process would share one connection, and its back-off.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // gRPC's own back-off grows to two minutes, which would leave a restarted server without workers.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // A stream can be silent for hours, so only pings show that the server's machine has gone.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  channel_ = grpc::CreateCustomChannel(address_, security_of(credentials_), arguments);
}

void ServerChannel::sign(grpc::ClientContext& context) const {
  if (!credentials_.token.empty())
    context.AddMetadata("authorization", "Bearer " + credentials_.token);
}

std::string ServerChannel::tls_fault() const { return find_tls_fault(address_, credentials_); }

}  // namespace kerntune
