// What the services share.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "db/token_store.h"
#include "server/farm/farm_policy.h"
#include "server/rpc/rpc_call.h"

namespace kerntune {

struct Route {
  std::optional<TokenRole> role;  // The one that a caller needs. Empty if anyone may call.
  // Runs on a network thread, once the caller is admitted.
  std::function<void(const CallPtr&, const Caller&)> serve;
};

// By the method's full name.
using Routes = std::map<std::string, Route>;

// Reads the request of a call that has just one.
inline void read_request(const CallPtr& call, std::function<void(std::string)> on_request) {
  call->read([next = std::move(on_request)](std::optional<std::string> bytes) {
    if (!bytes) throw InputError("the call has no request, or one that is too large");
    next(std::move(*bytes));
  });
}

}  // namespace kerntune
