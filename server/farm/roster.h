#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "server/farm/farm_policy.h"
#include "server/farm/log.h"
#include "tuner/base/clock.h"

namespace kerntune {

struct Worker {
  // A trial in its batch that repeats a known candidate.
  struct Probe {
    uint64_t trial = 0;
    double known_ms = 0;
  };

  std::string id;
  Device device{};
  bool takes_source = false;
  double joined = 0;
  double last_heard = 0;

  uint64_t batch = 0;  // The one that it holds, or 0.
  double leased = 0;
  int64_t awaits = 0;  // The number of the job that prepares a batch for it, or 0.
  std::optional<Probe> probe{};
  bool ran_probe = false;
  bool broke_probe = false;  // Its word on the rest of the batch is then worth nothing.

  int strikes = 0;      // Failed batches in a row.
  int slow_probes = 0;  // In a row.
  double next_probe = 0;
  std::optional<double> set_aside_until{};
  std::string last_error{};
  int64_t trials = 0;
  double busy_seconds = 0;

  const std::string& name() const { return device.worker; }
  bool is_set_aside() const { return set_aside_until.has_value(); }
};

// The connected workers, and whether each is fit to serve. Not thread-safe.
class Roster {
 public:
  // All four must outlive it.
  Roster(const Clock& clock, const FarmPolicy& policy, const Log& log, FarmCounters& counters)
      : clock_(clock), policy_(policy), log_(log), counters_(counters) {}

  // The most recently connected first.
  const std::list<Worker>& workers() const { return workers_; }
  std::vector<Device> devices(bool for_source = false) const;
  // Changes whenever devices() would, or a worker is set aside or let back.
  uint64_t version() const { return version_; }

  Worker* find(const std::string& id);
  // Notes that the worker was heard from, and adds it if it is new.
  Worker& greet(const PollRequest& request);
  void remove(const Worker& worker, bool lost);
  // Lets back those that have been set aside for long enough, and gives those silent for too long.
  std::vector<Worker*> tick();

  void note_failure(Worker& worker, const std::string& cause);
  // Takes the results of a call, among them any probe's.
  void note_results(Worker& worker, const std::vector<TrialResult>& results);
  // Whether its next batch should carry a probe. A lone worker has nobody to give way to.
  bool is_due_for_probe(const Worker& worker) const;

 private:
  bool has_stand_in(const Worker& worker) const;
  void set_aside(Worker& worker);
  void log(std::string_view event, const Worker& worker, const std::string& what,
           bool is_warning = false) const;

  const Clock& clock_;
  const FarmPolicy& policy_;
  const Log& log_;
  FarmCounters& counters_;
  std::list<Worker> workers_;
  uint64_t version_ = 0;
  std::optional<double> last_tick_;
};

}  // namespace kerntune
