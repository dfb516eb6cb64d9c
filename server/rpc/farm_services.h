#pragma once

#include "db/data_folder.h"
#include "server/farm/daemon.h"
#include "server/rpc/route.h"
#include "tuner/base/thread_pool.h"

namespace kerntune {

// The Tuner and Dispatch services: they convert messages and pick a thread, and hold no logic.
class FarmServices {
 public:
  // `is_open_to_source` lets callers send source with no token for it.
  FarmServices(Daemon& daemon, DataFolder& data, bool is_open_to_source)
      : daemon_(daemon), data_(data), is_open_to_source_(is_open_to_source) {}

  // They are valid while this object lives.
  Routes routes();

 private:
  using Handler = void (FarmServices::*)(const CallPtr&, const Caller&, const std::string& request);

  // Requests of up to `inline_bytes` are served on the network thread, and others on the pool.
  Route route(TokenRole role, Handler handler, ThreadPool& pool, size_t inline_bytes = 0);
  void hang_up_if_interrupted(RpcCall& call, Daemon::Ticket ticket);
  void check_may_send_source(const Caller& caller) const;

  void tune(const CallPtr& call, const Caller& caller, const std::string& request);
  void watch(const CallPtr& call, const Caller& caller, const std::string& request);
  void stop(const CallPtr& call, const Caller& caller, const std::string& request);
  void status(const CallPtr& call, const Caller& caller, const std::string& request);
  void lookup(const CallPtr& call, const Caller& caller, const std::string& request);
  void list_trials(const CallPtr& call, const Caller& caller, const std::string& request);
  void list_devices(const CallPtr& call, const Caller& caller, const std::string& request);
  void poll(const CallPtr& call, const Caller& caller, const std::string& request);
  void put_data(const CallPtr& call, const Caller& caller, const std::string& request);
  void get_data(const CallPtr& call, const Caller& caller, const std::string& request);

  Daemon& daemon_;
  DataFolder& data_;
  bool is_open_to_source_;
  // Calls that wait for the daemon's lock have threads of their own, so they never hold up reading.
  ThreadPool dispatching_{2};
  ThreadPool reading_{2};
  ThreadPool moving_data_{2};
};

}  // namespace kerntune
