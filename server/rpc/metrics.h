#pragma once

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "server/farm/farm_policy.h"
#include "server/rpc/rpc_call.h"

namespace kerntune {

// Counts calls, and writes the server's figures for Prometheus. Thread-safe.
class Metrics {
 public:
  static constexpr const char* kContentType = "text/plain; version=0.0.4; charset=utf-8";

  // `method` must be one that the server has, and outlive this object.
  void count_call(std::string_view method, RpcCode code, double seconds);

  std::string text(const FarmStatus& status, const FarmCounters& counters, size_t open_calls) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string_view, RpcCode>, int64_t> calls_;
  std::map<std::string_view, double> call_seconds_;
};

}  // namespace kerntune
