#include "server/rpc/router.h"

#include <fmt/format.h>

namespace kerntune {
namespace {

// Anyone can cause a refusal, and must not be able to flood the log. The metrics count them all.
constexpr double kSecondsBetweenLoggedRefusals = 1;

}  // namespace

Router::Router(Routes routes, Gatekeeper& gatekeeper, Metrics& metrics, Log log)
    : routes_(std::move(routes)),
      gatekeeper_(gatekeeper),
      metrics_(metrics),
      log_(std::move(log)) {}

void Router::serve(const CallPtr& call) {
  const auto found = routes_.find(call->method());
  if (found == routes_.end()) return call->finish({RpcCode::unimplemented, "no such method"});
  call->on_end([this, &method = found->first, start = clock_.now()](RpcCode code, bool) {
    metrics_.count_call(method, code, clock_.now() - start);
  });

  const Route& route = found->second;
  Caller caller{.is_admin = false};
  try {
    if (route.role) caller = gatekeeper_.admit(call->authorization(), *route.role);
  } catch (const Error&) {
    return refuse(*call, status_of(std::current_exception()));
  }
  route.serve(call, caller);
}

void Router::check_again(RpcCall& call) {
  const auto found = routes_.find(call.method());
  if (found == routes_.end() || !found->second.role) return;
  try {
    gatekeeper_.admit(call.authorization(), *found->second.role);
  } catch (const Error&) {
    RpcStatus status = status_of(std::current_exception());
    // Trouble with the database is no reason to stop the job of a caller who was admitted.
    if (status.code != RpcCode::unavailable) refuse(call, std::move(status));
  }
}

void Router::refuse(RpcCall& call, RpcStatus status) {
  const double now = clock_.now();
  if (double last = last_logged_; now >= last + kSecondsBetweenLoggedRefusals &&
                                  last_logged_.compare_exchange_strong(last, now)) {
    log_({.event = "call_refused",
          .message =
              fmt::format("refused {} from {}: {}", call.method(), call.peer(), status.message),
          .fields = {{"method", call.method()},
                     {"peer", call.peer()},
                     {"code", std::string(name_of(status.code))}},
          .is_warning = true});
  }
  call.interrupt(std::move(status));
}

}  // namespace kerntune
