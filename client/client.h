// The C++ client of a kerntune daemon.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "proto/credentials.h"
#include "proto/status.h"
#include "proto/tuner_types.h"
#include "tuner/base/error.h"

namespace kerntune {

// No server answers, or it went away or is shutting down. The call may succeed later.
class ConnectionError : public Error {
 public:
  using Error::Error;
};

// The token is missing, wrong or revoked, or its role does not allow the call.
class AccessError : public Error {
 public:
  using Error::Error;
};

// The token is valid, but not for this call.
class RoleError : public AccessError {
 public:
  using AccessError::AccessError;
};

// Both functions are optional, and run on the thread that called Client::tune() or watch().
struct TuneObserver {
  // Hears each event as it arrives, so it has the results so far even if the call then throws.
  // After a server's restart, `accepted` and a kernel's result may come again.
  std::function<void(const TuneEvent&)> on_event;
  // Asked about 40 times a second. Once it is true, tune() ends its job early with the best so far,
  // and watch() returns and leaves the job running.
  std::function<bool()> should_stop;
};

struct ClientOptions {
  Credentials credentials{};
  // How long tune() and watch() try to find their job again after losing the server.
  double reconnect_seconds = 30;
};

// Calls throw the errors above, InputError if the server refuses the request, and Error for any
// other failure. Thread-safe.
class Client {
 public:
  // Connects to "HOST:PORT", "unix:PATH" or "unix-abstract:NAME". A server on this machine is never
  // reached through a proxy. Throws ConnectionError, naming the address and any fault of TLS, if no
  // server answers within 5 s. Throws InputError for credentials that cannot be used.
  explicit Client(const std::string& address, const ClientOptions& options = {});
  ~Client();

  // Runs a job to its end. Gives one result for each kernel, in the request's order.
  std::vector<KernelResult> tune(const TuneRequest& request,
                                 const TuneObserver& observer = {}) const;
  // Starts a job that runs on without this client, and returns its id.
  std::string submit(const TuneRequest& request) const;
  // Follows any job to its end, beginning with what it has done so far. Gives the results that were
  // heard, in the order of the job's kernels.
  std::vector<KernelResult> watch(const std::string& job_id,
                                  const TuneObserver& observer = {}) const;
  // Sends a data file that a source kernel names by `hash`, or what the server lacks of it.
  // Returns whether it lacked any.
  bool put_data(const std::string& hash, const std::string& path) const;
  // Ends a job now, keeping what it has found.
  void cancel(const std::string& job_id) const;
  FarmStatus status() const;

  // One result for each kernel, in the request's order. Measures nothing.
  std::vector<KernelResult> lookup(const LookupRequest& request) const;
  TrialList list_trials(const Tunable& kernel, const TargetQuery& target,
                        bool include_context = false) const;
  std::vector<Device> list_devices() const;

 private:
  struct State;
  class Follower;
  std::unique_ptr<State> state_;
};

}  // namespace kerntune
