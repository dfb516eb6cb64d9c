// The daemon's gRPC side. RpcServer carries calls of any method as bytes, the Router checks each
// caller's token before a request is read, and a service's Route then parses the request and passes
// it to the Daemon. Nothing in this folder decides anything about tuning.
#pragma once

#include <atomic>
#include <limits>

#include "server/farm/log.h"
#include "server/rpc/authorization.h"
#include "server/rpc/metrics.h"
#include "server/rpc/route.h"
#include "tuner/base/clock.h"

namespace kerntune {

// The one way in for every call: it checks the token, and counts the call. Thread-safe.
class Router {
 public:
  Router(Routes routes, Gatekeeper& gatekeeper, Metrics& metrics, Log log);

  // Hands a new call to its service, or refuses it.
  void serve(const CallPtr& call);
  // Ends an open call if its token has been revoked.
  void check_again(RpcCall& call);

 private:
  void refuse(RpcCall& call, RpcStatus status);

  Routes routes_;
  Gatekeeper& gatekeeper_;
  Metrics& metrics_;
  Log log_;
  SteadyClock clock_;
  std::atomic<double> last_logged_ = std::numeric_limits<double>::lowest();
};

}  // namespace kerntune
