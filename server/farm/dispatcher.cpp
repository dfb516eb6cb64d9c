#include "server/farm/dispatcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "proto/messages.h"
#include "server/cache/catalog.h"
#include "server/tuning/winner_rules.h"
#include "tuner/target/foreign_target.h"

namespace kerntune {
namespace {

// A worker that starts beside its job takes a moment to connect, which is not worth a notice.
constexpr double kQuietWaitSeconds = 1;
// A tick looks at every worker, so hundreds of them must not each cause one.
constexpr double kLeastTickSeconds = 0.05;

bool offers_target(const Worker& worker, const JobWork& work) {
  const std::optional<Target>& target = work.job->target();
  return target && (worker.takes_source || !work.job->has_source()) &&
         same_device(worker.device.target, *target) &&
         work.selector.matches(worker.device.target, worker.device.index);
}

bool is_fit_for(const Worker& worker, const JobWork& work) {
  return !worker.is_set_aside() && !work.failed_workers.contains(worker.id) &&
         offers_target(worker, work);
}

}  // namespace

Dispatcher::Dispatcher(Store& store, const Clock& clock, const FarmPolicy& policy, Log log,
                       Background background)
    : store_(store),
      clock_(clock),
      policy_(policy),
      log_(std::move(log)),
      roster_(clock, policy_, log_, counters_),
      jobs_(store, clock, policy_, log_, counters_, std::move(background)) {}

std::string Dispatcher::submit(TuneRequest request, const Caller& caller) {
  if (draining_) throw UnavailableError("the server is shutting down");
  check_request(request);
  jobs_.forget_old();
  tick_if_due();
  const std::optional<DeviceKind> needed = device_of_sources(request.kernels);
  if (needed && request.target.selector.empty()) request.target.selector = name_of(*needed);
  const std::optional<Target> target =
      resolve(request.target, roster_.devices(needed.has_value()), store_);
  return jobs_.submit(std::move(request), caller, target);
}

PollResponse Dispatcher::poll(const PollRequest& request) {
  if (const Worker* known = roster_.find(request.worker_id);
      known == nullptr || known->device.target != request.offer) {
    check_labels(request.offer);
    if (request.device_index < 0) throw InputError("a device's index must not be negative");
  }
  const uint64_t version = roster_.version();
  Worker& worker = roster_.greet(request);
  const bool is_new = roster_.version() != version;
  try {
    if (is_new) store_.mark_seen(request.offer);
  } catch (const DatabaseError& error) {
    // This only orders look-ups, so the worker may still join.
    jobs_.note_database_error();
    log_({"database_error", error.what(), {}, /*is_warning=*/true});
  }
  worker.last_heard = clock_.now();
  take_report(worker, request);

  PollResponse response;
  if (request.leaving) {
    release(worker, BatchEnding::excused);
    roster_.remove(worker, /*lost=*/false);
  } else {
    if (request.active_batch != worker.batch) release(worker, BatchEnding::returned);
    worker.last_heard = clock_.now();
    tick_if_due();
    if (request.active_batch == 0) response.batch = lease(worker);
    response.abandon = request.active_batch != 0 && work_with_batch(worker.batch) == nullptr;
  }
  jobs_.settle();
  return response;
}

// One result that cannot be believed discredits the whole call. A worker that is itself failing
// blames nobody.
void Dispatcher::take_report(Worker& worker, const PollRequest& request) {
  for (const TrialResult& result : request.results) {
    const JobWork* work = jobs_.owner_of(result.trial_id);
    const std::string why =
        work != nullptr ? work->job->why_unbelievable(result, request.generator) : "";
    if (!why.empty()) return take_failure(worker, {worker.batch, why});
  }
  if (!request.failure) return take_results(worker, request.results);
  std::vector<TrialResult> results = request.results;
  if (request.failure->batch_id == worker.batch) {
    std::erase_if(results,
                  [](const TrialResult& one) { return is_fault(one.measurement.outcome); });
  }
  take_results(worker, results);
  take_failure(worker, *request.failure);
}

// A result counts whoever holds the trial now, since its worker may only have been slow to report.
void Dispatcher::take_results(Worker& worker, const std::vector<TrialResult>& results) {
  if (results.empty()) return;
  roster_.note_results(worker, results);
  if (worker.broke_probe) return;
  std::map<int64_t, JobWork*> owners;
  for (const TrialResult& result : results) {
    if (JobWork* work = jobs_.owner_of(result.trial_id)) owners[work->number] = work;
  }
  for (const auto& [number, work] : owners) {
    jobs_.attempt(*work, [&](Job& job) {
      for (const Outcome outcome : job.accept(results)) {
        ++counters_.trials[outcome];
        ++worker.trials;
      }
    });
  }
}

// The batch goes to another worker. The job fails only once all that could run it have failed.
void Dispatcher::take_failure(Worker& worker, const WorkerFailure& failure) {
  JobWork* work = failure.batch_id == worker.batch ? work_with_batch(worker.batch) : nullptr;
  if (work == nullptr) return;
  const std::string cause = fmt::format("worker {} failed: {}", worker.name(), failure.message);
  if (failure.kernel_only) {
    jobs_.attempt(*work, [&](Job& job) { job.give_up_kernel(worker.batch, cause); });
  } else {
    roster_.note_failure(worker, failure.message);
    work->failed_workers.insert(worker.id);
    work->last_failure = cause;
    jobs_.attempt(*work, [&](Job& job) {
      if (!has_worker(*work)) throw Error(cause);
      job.notify(cause);
    });
  }
  release(worker, BatchEnding::excused);
}

std::optional<Batch> Dispatcher::claim(const std::string& worker_id) {
  Worker* worker = roster_.find(worker_id);
  if (worker == nullptr || worker->batch != 0) return std::nullopt;
  worker->last_heard = clock_.now();
  std::optional<Batch> batch = lease(*worker);
  jobs_.settle();
  return batch;
}

void Dispatcher::hang_up(const std::string& worker_id) {
  const Worker* worker = roster_.find(worker_id);
  if (worker != nullptr && worker->batch == 0) roster_.remove(*worker, /*lost=*/false);
}

void Dispatcher::tick_if_due() {
  if (roster_.version() != ticked_roster_ || clock_.now() - last_tick_ >= kLeastTickSeconds) tick();
}

void Dispatcher::tick() {
  last_tick_ = clock_.now();
  for (Worker* worker : roster_.tick()) {
    if (JobWork* work = work_with_batch(worker->batch)) {
      jobs_.attempt(*work, [&](Job& job) { job.notify("lost worker " + worker->name()); });
      ++counters_.leases_lost;
    }
    release(*worker, BatchEnding::lost);
    roster_.remove(*worker, /*lost=*/true);
  }
  jobs_.settle();
  // A job that only waits for its turn is left alone until it, or the roster, changes.
  std::set<int64_t> due = jobs_.take_stirred();
  const bool roster_changed = std::exchange(ticked_roster_, roster_.version()) != roster_.version();
  if (roster_changed) {
    for (const auto& [number, work] : jobs_.works()) due.insert(number);
  }
  for (const int64_t number : due) {
    const auto found = jobs_.works().find(number);
    if (found == jobs_.works().end()) continue;
    JobWork& work = found->second;
    if (!needs_ticks(work) && (!roster_changed || has_worker(work))) continue;
    jobs_.attempt(work, [&](Job& job) {
      if (clock_.now() < work.retry_at) return;
      job.enforce_limit();
      if (!job.finished()) watch_for_worker(work);
    });
  }
  jobs_.settle();
}

bool Dispatcher::needs_ticks(const JobWork& work) const {
  const Job& job = *work.job;
  if (job.is_on_the_clock() || job.batches_out() > 0 || !work.trouble.empty()) return true;
  if (has_worker(work)) return work.waiting_since.has_value();
  return !work.told_waiting || !job.request().detach || !work.failed_workers.empty();
}

void Dispatcher::release(Worker& worker, BatchEnding ending) {
  if (worker.batch == 0) return;
  const double seconds = clock_.now() - worker.leased;
  worker.busy_seconds += seconds;
  if (worker.ran_probe && ending == BatchEnding::returned) ending = BatchEnding::excused;
  if (JobWork* work = work_with_batch(worker.batch)) {
    jobs_.queue().charge(work->client(), seconds);
    jobs_.attempt(*work, [&](Job& job) { job.end_batch(worker.batch, ending); });
  }
  worker.batch = 0;
  worker.probe.reset();
  worker.ran_probe = worker.broke_probe = false;
}

std::optional<Batch> Dispatcher::lease(Worker& worker) {
  if (draining_) return std::nullopt;
  jobs_.settle();
  // A worker waits for the batch that it asked for. A lone one then times nothing meanwhile.
  if (const auto owing = jobs_.works().find(std::exchange(worker.awaits, 0));
      owing != jobs_.works().end() && may_run(worker, owing->second)) {
    std::optional<Batch> batch = lease_from(owing->second, worker, /*has_waited=*/true);
    if (batch || worker.awaits != 0) return batch;
    jobs_.settle();
  }
  // A job that is preparing for another worker lets only its equals in priority go first.
  int least_priority = -kMaxPriority;
  for (const JobQueue::Lane* lane : jobs_.queue().lanes()) {
    if (lane->begin()->second->priority() < least_priority) break;
    // One of a lane's jobs speaks for all, unless a worker has failed it.
    for (const auto& [turn, work] : *lane) {
      if (!may_run(worker, *work)) {
        if (work->failed_workers.empty() || !offers_target(worker, *work)) break;
      } else if (work->job->is_preparing()) {
        least_priority = work->priority();
      } else if (std::optional<Batch> batch = lease_from(*work, worker, /*has_waited=*/false);
                 batch || worker.awaits != 0) {
        return batch;
      }
    }
  }
  return std::nullopt;
}

std::optional<Batch> Dispatcher::lease_from(JobWork& work, Worker& worker, bool has_waited) {
  if (clock_.now() < work.retry_at) return std::nullopt;
  std::optional<Batch> batch;
  jobs_.attempt(work, [&](Job& job) {
    const auto is_fit = [&](const Worker& other) { return is_fit_for(other, work); };
    // Only a limit on trials has to be shared out.
    const size_t workers =
        job.request().trials > 0 ? std::ranges::count_if(roster_.workers(), is_fit) : 1;
    std::optional<Batch> next = job.next_batch(worker.device, workers, has_waited);
    work.trouble.clear();
    if (next && roster_.is_due_for_probe(worker)) {
      if (std::optional<TimedProgram> known = job.known_good(next->id)) {
        // No trial has a batch's id.
        worker.probe = {next->id, known->time_ms};
        next->trials.insert(next->trials.begin(), {next->id, std::move(known->program)});
      }
    }
    batch = std::move(next);
    if (job.owes_batch()) worker.awaits = work.number;
  });
  if (!batch) return std::nullopt;
  worker.batch = batch->id;
  worker.leased = worker.last_heard = clock_.now();
  work.last_served = ++batches_served_;
  return batch;
}

// A worker with fewer cores than the job has threads serves only if none has enough.
bool Dispatcher::may_run(const Worker& worker, const JobWork& work) const {
  const auto has_cores = [&](const Worker& other) {
    return is_fit_for(other, work) &&
           other.device.target.threads >= work.job->target().value().threads;
  };
  return is_fit_for(worker, work) &&
         (has_cores(worker) || std::ranges::none_of(roster_.workers(), has_cores));
}

bool Dispatcher::has_worker(const JobWork& work) const {
  return std::ranges::any_of(roster_.workers(),
                             [&](const Worker& worker) { return is_fit_for(worker, work); });
}

void Dispatcher::watch_for_worker(JobWork& work) {
  Job& job = *work.job;
  // Until a job starts, a stored target is only a guess at what a worker will offer.
  if (!job.started() && !has_worker(work)) {
    const std::optional<Target> target =
        resolve_live(job.request().target, roster_.devices(job.has_source()));
    if (target && target != job.target()) job.aim(*target);
    if (job.finished()) return;
  }
  if (has_worker(work)) {
    work.waiting_since.reset();
    work.told_waiting = false;
    return;
  }
  if (!work.waiting_since) work.waiting_since = clock_.now();
  const double waited = clock_.now() - *work.waiting_since;
  // Workers that the job has had may be on their way back.
  const bool had_workers = job.started() || work.was_resumed;
  const double patience =
      policy_.worker_wait_seconds + (had_workers ? 2 * policy_.lease_seconds : 0);
  const bool is_detached = job.request().detach;
  const auto has_failed = [&](const Worker& worker) {
    return work.failed_workers.contains(worker.id);
  };
  if (waited >= patience && std::ranges::any_of(roster_.workers(), has_failed))
    throw Error(work.last_failure);
  if (waited >= patience && !is_detached && !draining_) {
    throw Error(why_waiting(work) + "; start one with `kerntune worker --server ADDR" +
                (job.has_source() ? " --allow-source`" : "`"));
  }
  if (waited >= std::min(kQuietWaitSeconds, patience / 2) &&
      !std::exchange(work.told_waiting, true)) {
    job.notify(why_waiting(work) + (is_detached
                                        ? "; waiting for one"
                                        : fmt::format("; waiting up to {:g} s for one", patience)));
  }
}

std::string Dispatcher::why_waiting(const JobWork& work) {
  if (!work.trouble.empty()) return work.trouble;
  if (work.job->batches_out() > 0 || work.job->is_preparing()) return "";
  if (draining_) return "the server is shutting down";
  if (!has_worker(work)) {
    const bool has_unfit = std::ranges::any_of(
        roster_.workers(), [&](const Worker& worker) { return offers_target(worker, work); });
    return fmt::format("no {}worker {}offers {}", has_unfit ? "healthy " : "",
                       work.job->has_source() ? "that takes source " : "", work.wanted_device());
  }
  for (const Worker& worker : roster_.workers()) {
    const JobWork* other = is_fit_for(worker, work) ? work_with_batch(worker.batch) : nullptr;
    if (other == nullptr) continue;
    return fmt::format("its workers are busy, as with job {}{}", other->id(),
                       other->priority() > work.priority() ? " of higher priority" : "");
  }
  return "";
}

void Dispatcher::begin_drain() {
  draining_ = true;
  if (policy_.durable) return;
  for (const Submission& submission : jobs_.submissions()) jobs_.stop(submission.status.id(), {});
}

bool Dispatcher::has_batches_out() {
  return std::ranges::any_of(jobs_.works(),
                             [](const auto& entry) { return entry.second.job->batches_out() > 0; });
}

FarmStatus Dispatcher::status() {
  FarmStatus farm;
  for (const Submission& submission : jobs_.submissions()) {
    JobStatus& job = *farm.add_jobs() = JobBook::status_of(submission);
    if (submission.work != nullptr) job.set_reason(why_waiting(*submission.work));
  }
  const double now = clock_.now();
  for (const Worker& worker : roster_.workers()) {
    const bool is_busy = worker.batch != 0;
    WorkerStatus& status = *farm.add_workers();
    status.set_id(worker.id);
    *status.mutable_device() = to_message(worker.device);
    status.set_state(is_busy ? WorkerStatus::STATE_BUSY : WorkerStatus::STATE_IDLE);
    if (worker.is_set_aside()) status.set_state(WorkerStatus::STATE_SET_ASIDE);
    if (const JobWork* work = work_with_batch(worker.batch)) status.set_job(work->id());
    status.set_last_error(worker.last_error);
    status.set_trials(worker.trials);
    status.set_busy_seconds(worker.busy_seconds + (is_busy ? now - worker.leased : 0));
    status.set_connected_seconds(now - worker.joined);
  }
  return farm;
}

JobWork* Dispatcher::work_with_batch(uint64_t batch) {
  JobWork* work = jobs_.owner_of(batch);
  return work != nullptr && work->job->holds(batch) ? work : nullptr;
}

}  // namespace kerntune
