// A server with tokens, and callers that are not the product's own.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "db/token_store.h"
#include "proto/credentials.h"
#include "proto/tuner_types.h"
#include "server/rpc/rpc_call.h"
#include "server/server.h"
#include "tests/support/temp_dir.h"
#include "tuner/kernel/syntax/parse.h"

namespace kerntune::testing {

struct Site {
  TempDir folder;
  std::mutex log_mutex;
  std::string log;  // Read it once the server has stopped.
  ServerOptions options{.listen = "127.0.0.1:0",
                        .db_path = folder.file("farm.db"),
                        .policy = {.durable = true, .worker_wait_seconds = 20},
                        .log =
                            [this](const LogRecord& record) {
                              const std::lock_guard lock(log_mutex);
                              log += record.message + "\n";
                              for (const auto& field : record.fields) log += field.second + "\n";
                            },
                        .require_tokens = true};
  TokenStore tokens{options.db_path};
  TuneRequest request{.kernels = {tunable_from_text("kernel ramp {\nout Y: f32[64]\nY[i] = i\n}")},
                      .trials = 1};

  // A new token, named after its role.
  Credentials as(TokenRole role) {
    return {.token = tokens.create(std::string(name_of(role)), role)};
  }
};

// A gRPC call of any method, with its messages as bytes. It gives up after 30 s.
class RawCall {
 public:
  // Sends the only request.
  RawCall(const std::string& address, const Credentials& credentials, const std::string& method,
          const std::string& request = "");
  ~RawCall();

  // Empty at the end of the stream.
  std::optional<std::string> read();
  // Reads to the end.
  RpcStatus finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct HttpAnswer {
  int status = 0;  // 0 if there was none.
  std::string body;
};

HttpAnswer http_get(const std::string& address, const std::string& path,
                    const Credentials& credentials = {},
                    const std::map<std::string, std::string>& headers = {});

}  // namespace kerntune::testing
