#include "server/daemon.h"

#include <chrono>

#include "server/catalog.h"

namespace kerntune {
namespace {

// How often a waiting call looks at the time, and at whether its caller is still there.
constexpr std::chrono::milliseconds kTick{100};

}  // namespace

Daemon::Daemon(const ServerOptions& options)
    : read_only_(options.read_only),
      store_(options.db_path, read_only_ ? Access::read_only : Access::read_write),
      dispatcher_(store_, clock_, options.worker_wait_seconds, options.log) {}

void Daemon::tune(TuneRequest request, const Send& send, const Cancelled& cancelled) {
  if (read_only_) throw Error("this server is read-only, and answers only look-ups");
  std::string job_id;
  {
    const std::lock_guard lock(mutex_);
    if (shutting_down_) throw Error("the server is shutting down");
    job_id = dispatcher_.submit(std::move(request));
  }
  work_offered_.notify_all();

  bool connected = send(JobAccepted{job_id});
  while (true) {
    if (!connected || cancelled()) stop(job_id);
    const JobUpdate update = wait_for_update(job_id);
    for (const TuneEvent& event : update.events) connected = connected && send(event);
    if (update.error) std::rethrow_exception(update.error);
    if (update.finished) return;
  }
}

JobUpdate Daemon::wait_for_update(const std::string& job_id) {
  std::unique_lock lock(mutex_);
  JobUpdate update = dispatcher_.collect(job_id);
  if (update.finished || !update.events.empty()) return update;
  job_changed_.wait_for(lock, kTick);
  dispatcher_.tick();
  return dispatcher_.collect(job_id);
}

void Daemon::stop(const std::string& job_id) {
  const std::lock_guard lock(mutex_);
  dispatcher_.stop(job_id);
  job_changed_.notify_all();
}

std::vector<KernelResult> Daemon::lookup(const LookupRequest& request) {
  const std::lock_guard lock(mutex_);
  return look_up(request, dispatcher_.live_devices(), store_);
}

TrialList Daemon::trials(const Kernel& kernel, const TargetQuery& query) {
  const std::lock_guard lock(mutex_);
  return list_trials(kernel, query, dispatcher_.live_devices(), store_);
}

std::vector<Device> Daemon::devices() {
  const std::lock_guard lock(mutex_);
  return list_devices(dispatcher_.live_devices(), store_);
}

std::optional<PollResponse> Daemon::poll(const PollRequest& request, const Cancelled& cancelled) {
  std::unique_lock lock(mutex_);
  if (shutting_down_) return std::nullopt;
  PollResponse response = dispatcher_.poll(request);
  job_changed_.notify_all();
  if (request.active_batch != 0 || request.leaving) return response;

  const double deadline = clock_.now() + kLongPollSeconds;
  while (!response.batch && !shutting_down_ && clock_.now() < deadline) {
    work_offered_.wait_for(lock, kTick);
    if (cancelled()) {
      dispatcher_.hang_up(request.worker_id);
      break;
    }
    response.batch = dispatcher_.claim(request.worker_id);
    job_changed_.notify_all();
  }
  return response;
}

bool Daemon::shut_down() {
  const std::lock_guard lock(mutex_);
  shutting_down_ = true;
  work_offered_.notify_all();
  job_changed_.notify_all();
  return dispatcher_.stop_all();
}

}  // namespace kerntune
