// gRPC's health and reflection services. gRPC's own versions would bypass the check of tokens, and
// its reflection takes a thread for each open call.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "server/rpc/route.h"

namespace kerntune {

// Thread-safe.
class HealthService {
 public:
  // They are valid while this object lives.
  Routes routes();

  bool is_serving() const;
  // Tells those who watch, and ends their calls.
  void stop_serving();

 private:
  void check(const CallPtr& call, const std::string& request) const;
  void watch(const CallPtr& call, const std::string& request);

  mutable std::mutex mutex_;
  bool serving_ = true;
  std::list<std::weak_ptr<RpcCall>> watchers_;
};

Routes reflection_routes();

}  // namespace kerntune
