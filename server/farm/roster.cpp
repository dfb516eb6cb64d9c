#include "server/farm/roster.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/cache/catalog.h"
#include "server/tuning/winner_rules.h"

namespace kerntune {
namespace {

constexpr int kStrikesAllowed = 3;
// A quiet machine's times wander by over 20%, and the known time is the luckiest of its search.
constexpr double kDriftRatio = 1.5;
// A longer gap between ticks means that the server itself was held up.
constexpr double kLongestTickGap = 1;

}  // namespace

std::vector<Device> Roster::devices(bool for_source) const {
  std::vector<Device> devices;
  devices.reserve(workers_.size());
  for (const Worker& worker : workers_) {
    if (worker.takes_source || !for_source) devices.push_back(worker.device);
  }
  return devices;
}

Worker* Roster::find(const std::string& id) {
  const auto worker = std::ranges::find(workers_, id, &Worker::id);
  return worker == workers_.end() ? nullptr : &*worker;
}

Worker& Roster::greet(const PollRequest& request) {
  Worker* worker = find(request.worker_id);
  const bool is_new = worker == nullptr;
  if (is_new)
    worker = &workers_.emplace_front(Worker{.id = request.worker_id, .joined = clock_.now()});
  if (is_new || worker->device.target != request.offer) {
    worker->device = {request.offer, request.device_index,
                      request.worker_name.empty() ? request.worker_id : request.worker_name};
    worker->takes_source = request.takes_source;
    ++version_;
    log("worker_joined", *worker, "joined with " + describe(request.offer));
  }
  worker->last_heard = clock_.now();
  return *worker;
}

void Roster::remove(const Worker& worker, bool lost) {
  log(lost ? "worker_lost" : "worker_left", worker, lost ? "was lost" : "left", lost);
  workers_.remove_if([&](const Worker& other) { return &other == &worker; });
  ++version_;
}

std::vector<Worker*> Roster::tick() {
  const double now = clock_.now();
  const double gap = now - last_tick_.value_or(now);
  last_tick_ = now;
  std::vector<Worker*> silent;
  for (Worker& worker : workers_) {
    if (gap > kLongestTickGap) worker.last_heard = std::min(now, worker.last_heard + gap);
    if (now - worker.last_heard > policy_.lease_seconds) silent.push_back(&worker);
    // Its counts stand, so one more slip sets it aside again.
    if (worker.set_aside_until && now >= *worker.set_aside_until) {
      worker.set_aside_until.reset();
      ++version_;
      log("worker_restored", worker, "gets another chance");
    }
  }
  return silent;
}

void Roster::note_failure(Worker& worker, const std::string& cause) {
  worker.last_error = cause;
  log("worker_failed", worker, "failed: " + cause, /*is_warning=*/true);
  if (++worker.strikes >= kStrikesAllowed) set_aside(worker);
}

void Roster::note_results(Worker& worker, const std::vector<TrialResult>& results) {
  if (!results.empty()) worker.strikes = 0;
  if (!worker.probe) return;
  const auto result = std::ranges::find(results, worker.probe->trial, &TrialResult::trial_id);
  if (result == results.end()) return;
  const Measurement& now = result->measurement;
  const double known_ms = worker.probe->known_ms;
  worker.probe.reset();
  worker.ran_probe = true;
  worker.broke_probe = is_fault(now.outcome);
  if (now.ok() && now.time_ms <= known_ms * kDriftRatio) {
    worker.slow_probes = 0;
    worker.next_probe = clock_.now() + policy_.probe_seconds;
    return;
  }
  worker.last_error = fmt::format("a candidate known to take {:.3g} ms {}", known_ms,
                                  now.ok() ? fmt::format("took {:.3g} ms", now.time_ms)
                                           : fmt::format("ended with {}", name_of(now.outcome)));
  if (++worker.slow_probes >= kStrikesAllowed) set_aside(worker);
}

bool Roster::is_due_for_probe(const Worker& worker) const {
  return clock_.now() >= worker.next_probe && has_stand_in(worker);
}

bool Roster::has_stand_in(const Worker& worker) const {
  return std::ranges::any_of(workers_, [&](const Worker& other) {
    return &other != &worker && !other.is_set_aside() &&
           same_device(other.device.target, worker.device.target);
  });
}

// The last of its kind stays, so that jobs fail with the cause rather than wait for nobody.
void Roster::set_aside(Worker& worker) {
  if (!has_stand_in(worker)) return;
  worker.set_aside_until = clock_.now() + policy_.set_aside_seconds;
  ++version_;
  ++counters_.workers_set_aside;
  log("worker_set_aside", worker,
      fmt::format("is set aside for {:g} s: {}", policy_.set_aside_seconds, worker.last_error),
      /*is_warning=*/true);
}

void Roster::log(std::string_view event, const Worker& worker, const std::string& what,
                 bool is_warning) const {
  log_({event,
        fmt::format("worker {} {}", worker.name(), what),
        {{"worker", worker.name()}, {"worker_id", worker.id}},
        is_warning});
}

}  // namespace kerntune
