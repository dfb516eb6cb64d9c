// The C++ client of a kerntune daemon.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "proto/tuner_types.h"

namespace kerntune {

// Both functions are optional, and run on the thread that called Client::tune().
struct TuneObserver {
  // Hears each event as it arrives, so it has the results so far even if tune() then throws.
  std::function<void(const TuneEvent&)> on_event;
  // Asked about 40 times a second. Once it is true, the job ends early with its best so far.
  std::function<bool()> should_stop;
};

// Calls throw InputError if the server refuses the request, and Error for any other failure.
// Thread-safe.
class Client {
 public:
  // Connects to "HOST:PORT", "unix:PATH" or "unix-abstract:NAME". A server on this machine is never
  // reached through a proxy. Throws Error, naming the address, if no server answers within 5 s.
  explicit Client(const std::string& address);
  ~Client();

  // Runs a job to its end. Gives one result for each kernel, in the request's order.
  std::vector<KernelResult> tune(const TuneRequest& request,
                                 const TuneObserver& observer = {}) const;
  // One result for each kernel, in the request's order. Measures nothing.
  std::vector<KernelResult> lookup(const LookupRequest& request) const;
  TrialList list_trials(const Kernel& kernel, const TargetQuery& target) const;
  std::vector<Device> list_devices() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kerntune
