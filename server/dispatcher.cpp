#include "server/dispatcher.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "server/catalog.h"
#include "server/device_selector.h"

namespace kerntune {
namespace {

// A worker that starts beside its job takes a moment to connect, which is not worth a notice.
constexpr double kQuietWaitSeconds = 1;

// Runs a step of a job that is still going, and fails the job if the step throws.
template <typename Step>
void attempt(Job& job, const Step& step) {
  if (job.finished()) return;
  try {
    step();
  } catch (const std::exception&) {
    job.fail(std::current_exception());
  }
}

bool offers_target(const Device& device, const Job& job) {
  const TargetQuery& query = job.request().target;
  const std::optional<Target>& target = job.target();
  return target && same_device(device.target, *target) &&
         (query.exact || DeviceSelector(query.selector).matches(device.target, device.index));
}

std::string wanted_device(const Job& job) {
  const TargetQuery& query = job.request().target;
  const std::optional<Target>& target = job.target();
  if (target && (query.exact || job.started())) return describe(*target);
  if (!query.selector.empty()) return query.selector;
  return query.tf32 ? "cuda" : "any device";
}

std::string ending_of(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const std::exception& cause) {
    return fmt::format("failed: {}", cause.what());
  }
  return "done";
}

// Ids differ from run to run, so a result meant for an earlier server matches nothing.
uint64_t fresh_seed() {
  std::random_device entropy;
  return uint64_t{entropy()} << 32 | entropy();
}

}  // namespace

Dispatcher::JobEntry::JobEntry(std::string job_id, TuneRequest request, uint64_t first_id,
                               Store& store, const Clock& clock)
    : id(std::move(job_id)), job(std::move(request), first_id, store, clock) {}

Dispatcher::Dispatcher(Store& store, const Clock& clock, double worker_wait_seconds, Log log)
    : store_(store),
      clock_(clock),
      worker_wait_seconds_(worker_wait_seconds),
      log_(std::move(log)),
      random_(fresh_seed()) {}

std::string Dispatcher::submit(TuneRequest request) {
  check_request(request);
  tick();
  const std::optional<Target> target = resolve(request.target, live_devices(), store_);
  std::list<JobEntry> added;
  JobEntry& entry = added.emplace_back(fmt::format("{:012x}", random_.next() >> 16),
                                       std::move(request), random_.next() / 2 + 1, store_, clock_);
  if (target) entry.job.aim(*target);
  jobs_.splice(jobs_.begin(), added);
  log_(fmt::format("job {} accepted: {} kernel(s) for {}", entry.id,
                   entry.job.request().kernels.size(), wanted_device(entry.job)));
  return entry.id;
}

void Dispatcher::stop(const std::string& job_id) {
  const auto entry = std::ranges::find(jobs_, job_id, &JobEntry::id);
  if (entry != jobs_.end()) attempt(entry->job, [&] { entry->job.stop(); });
}

bool Dispatcher::stop_all() {
  for (const JobEntry& entry : jobs_) stop(entry.id);
  return !jobs_.empty();
}

JobUpdate Dispatcher::collect(const std::string& job_id) {
  const auto entry = std::ranges::find(jobs_, job_id, &JobEntry::id);
  if (entry == jobs_.end()) return {.finished = true};
  JobUpdate update{entry->job.take_events(), entry->job.finished(), entry->job.error()};
  if (update.finished) {
    log_(fmt::format("job {} {}", job_id, ending_of(update.error)));
    jobs_.erase(entry);
  }
  return update;
}

PollResponse Dispatcher::poll(const PollRequest& request) {
  Worker& worker = greet(request);
  for (JobEntry& entry : jobs_) attempt(entry.job, [&] { entry.job.accept(request.results); });
  if (Job* job = request.failure ? job_with_batch(request.failure->batch_id) : nullptr) {
    const std::string cause =
        fmt::format("worker {} failed: {}", worker.device.worker, request.failure->message);
    if (request.failure->kernel_only) {
      attempt(*job, [&] { job->give_up_kernel(cause); });
    } else {
      job->fail(std::make_exception_ptr(Error(cause)));
    }
  }
  if (request.leaving) {
    release(worker, /*lost=*/false);
    hang_up(request.worker_id);
    return {};
  }
  if (request.active_batch != worker.batch) release(worker, /*lost=*/false);
  tick();
  if (request.active_batch != 0) return {.abandon = job_with_batch(worker.batch) == nullptr};
  return {.batch = lease(worker)};
}

std::optional<Batch> Dispatcher::claim(const std::string& worker_id) {
  const auto worker = std::ranges::find(workers_, worker_id, &Worker::id);
  if (worker == workers_.end() || worker->batch != 0) return std::nullopt;
  worker->last_heard = clock_.now();
  return lease(*worker);
}

void Dispatcher::hang_up(const std::string& worker_id) {
  const auto worker = std::ranges::find(workers_, worker_id, &Worker::id);
  if (worker == workers_.end() || worker->batch != 0) return;
  log_(fmt::format("worker {} left", worker->device.worker));
  workers_.erase(worker);
}

void Dispatcher::tick() {
  const double now = clock_.now();
  for (auto worker = workers_.begin(); worker != workers_.end();) {
    const bool lost = now - worker->last_heard > kLeaseSeconds;
    if (lost) {
      log_(fmt::format("worker {} was lost", worker->device.worker));
      release(*worker, /*lost=*/true);
    }
    worker = lost ? workers_.erase(worker) : std::next(worker);
  }
  for (JobEntry& entry : jobs_) {
    attempt(entry.job, [&] { entry.job.enforce_limit(); });
    attempt(entry.job, [&] { watch_for_worker(entry); });
  }
}

std::vector<Device> Dispatcher::live_devices() const {
  std::vector<Device> devices;
  for (const Worker& worker : workers_) {
    if (clock_.now() - worker.last_heard <= kLeaseSeconds) devices.push_back(worker.device);
  }
  return devices;
}

Dispatcher::Worker& Dispatcher::greet(const PollRequest& request) {
  auto worker = std::ranges::find(workers_, request.worker_id, &Worker::id);
  const std::string& name = request.worker_name.empty() ? request.worker_id : request.worker_name;
  if (worker == workers_.end()) {
    log_(fmt::format("worker {} joined with {}", name, describe(request.offer)));
    worker = workers_.insert(workers_.begin(), {.id = request.worker_id});
    try {
      store_.mark_seen(request.offer);
    } catch (const DatabaseError& error) {
      // This only orders look-ups, so the worker may still join.
      log_(fmt::format("could not record worker {}: {}", name, error.what()));
    }
  }
  worker->device = {request.offer, request.device_index, name};
  worker->last_heard = clock_.now();
  return *worker;
}

void Dispatcher::release(Worker& worker, bool lost) {
  if (Job* job = job_with_batch(worker.batch)) {
    if (lost) job->notify(fmt::format("lost worker {}", worker.device.worker));
    attempt(*job, [&] { job->end_batch(lost); });
  }
  worker.batch = 0;
}

// Jobs take turns batch by batch, since each one's time limit runs whether or not it is served.
std::optional<Batch> Dispatcher::lease(Worker& worker) {
  for (auto entry = jobs_.begin(); entry != jobs_.end(); ++entry) {
    Job& job = entry->job;
    if (job.batch_out() != 0 || !may_run(worker, job)) continue;
    std::optional<Batch> batch;
    attempt(job, [&] { batch = job.next_batch(worker.device); });
    if (!batch) continue;
    worker.batch = batch->id;
    worker.last_heard = clock_.now();
    jobs_.splice(jobs_.end(), jobs_, entry);
    return batch;
  }
  return std::nullopt;
}

// A worker with fewer cores than the job has threads serves only if none has enough.
bool Dispatcher::may_run(const Worker& worker, const Job& job) const {
  const auto has_cores = [&](const Worker& other) {
    return offers_target(other.device, job) &&
           other.device.target.threads >= job.target().value().threads;
  };
  return offers_target(worker.device, job) &&
         (has_cores(worker) || std::ranges::none_of(workers_, has_cores));
}

void Dispatcher::watch_for_worker(JobEntry& entry) {
  Job& job = entry.job;
  const TargetQuery& query = job.request().target;
  // Until a job starts, a stored target is only a guess at what a worker will offer.
  if (!job.started()) {
    const std::optional<Target> target = resolve_live(query, live_devices());
    if (target && target != job.target()) job.aim(*target);
    if (job.finished()) return;
  }
  const auto can_serve = [&](const Worker& worker) { return offers_target(worker.device, job); };
  if (std::ranges::any_of(workers_, can_serve)) {
    entry.waiting_since.reset();
    entry.told_waiting = false;
    return;
  }
  if (!entry.waiting_since) entry.waiting_since = clock_.now();
  const double waited = clock_.now() - *entry.waiting_since;
  if (waited >= worker_wait_seconds_) {
    throw Error(fmt::format("no worker offers {}; start one with `kerntune worker --server ADDR`",
                            wanted_device(job)));
  }
  if (waited >= std::min(kQuietWaitSeconds, worker_wait_seconds_ / 2) && !entry.told_waiting) {
    entry.told_waiting = true;
    job.notify(fmt::format("no worker offers {}; waiting up to {:g} s for one", wanted_device(job),
                           worker_wait_seconds_));
  }
}

Job* Dispatcher::job_with_batch(uint64_t batch_id) {
  for (JobEntry& entry : jobs_) {
    if (batch_id != 0 && entry.job.batch_out() == batch_id) return &entry.job;
  }
  return nullptr;
}

}  // namespace kerntune
