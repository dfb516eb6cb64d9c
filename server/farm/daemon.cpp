#include "server/farm/daemon.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "db/location.h"
#include "server/cache/cache_reader.h"
#include "server/farm/dispatcher.h"
#include "tuner/base/thread_pool.h"

namespace kerntune {
namespace {

constexpr std::chrono::milliseconds kTick{100};
constexpr int kMostPreparers = 8;
// How old a snapshot of the status may grow, and how long a caller then waits for a newer one.
constexpr double kSnapshotSeconds = 1;
constexpr double kStatusPatienceSeconds = 0.25;

TuneEvent accepted(const std::string& job_id) {
  TuneEvent event;
  event.mutable_accepted()->set_job_id(job_id);
  return event;
}

std::exception_ptr shutting_down() {
  return std::make_exception_ptr(UnavailableError("the server is shutting down"));
}

}  // namespace

struct Daemon::State {
  struct Stream {
    std::string job_id;
    Watcher watcher;
    bool owns_job;
    Bookmark bookmark{};
  };
  struct IdleCall {
    std::string worker_id;
    Reply reply;
    double deadline;
  };
  struct Snapshot {
    FarmStatus status;
    FarmCounters counters;
    double taken = 0;
    // Jobs whose clients have since heard that they were accepted, or have ended.
    std::map<std::string, JobStatus> amended{};
  };

  State(const std::string& db_path, bool is_read_only, const FarmPolicy& policy, Log given)
      : read_only(is_read_only),
        log(std::move(given)),
        store(db_path, read_only ? Access::read_only : Access::read_write),
        location(db_path),
        sole(policy.durable ? std::make_unique<DaemonLock>(db_path) : nullptr),
        reader(db_path),
        dispatcher(store, clock, policy, log, std::bind_front(&State::put_off, this)),
        ticker([this](const std::stop_token& stop) { keep_time(stop); }) {
    refresh_snapshot();
  }

  ~State() {
    const std::lock_guard lock(mutex);
    closed = true;
  }

  void put_off(std::function<void()> work) {
    preparing.post([this, slow = std::move(work)] {
      if (!closed) slow();
      const std::lock_guard lock(mutex);
      if (closed) return;
      answer_idle_calls();
      publish();
    });
  }

  void keep_time(const std::stop_token& stop) {
    std::unique_lock lock(mutex);
    while (!ticked.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); })) {
      if (closed) continue;
      watch_database();
      dispatcher.tick();
      answer_idle_calls();
      publish();
      last_tick = clock.now();
      if (last_tick >= snapshot.taken + kSnapshotSeconds) take_snapshot();
    }
  }

  void take_snapshot() {
    Snapshot next{dispatcher.status(), dispatcher.counters(), clock.now()};
    const std::lock_guard lock(snapshot_mutex);
    std::swap(snapshot, next);
  }

  // A status must not contradict what a stream has said, however old it is.
  void amend_snapshot(const std::string& job_id) {
    const std::lock_guard lock(snapshot_mutex);
    snapshot.amended[job_id] = dispatcher.status_of(job_id);
  }

  // Waits for the lock only while ticks show that it changes hands. Returns whether it got it.
  bool refresh_snapshot() {
    const std::chrono::duration<double> patience(last_tick + kStatusPatienceSeconds - clock.now());
    const std::unique_lock lock(mutex, std::chrono::system_clock::now() + patience);
    if (lock) take_snapshot();
    return lock.owns_lock();
  }

  void watch_database() {
    const bool moved = !read_only && !location.is_unchanged();
    if (database_moved.exchange(moved) || !moved) return;
    log({"database_error", moved_error().what(), {}, /*is_warning=*/true});
  }

  DatabaseError moved_error() { return {store.connection().path(), Location::kMoved}; }

  // Some connections would answer from the old file, and new ones from whatever is there now.
  CacheReader& sound_reader() {
    if (database_moved) throw moved_error();
    return reader;
  }

  void answer_idle_calls() {
    for (auto call = idle_calls.begin(); call != idle_calls.end();) {
      std::optional<Batch> batch = dispatcher.claim(call->second.worker_id);
      const bool is_over = batch || clock.now() >= call->second.deadline;
      if (is_over) call->second.reply({.batch = std::move(batch)}, nullptr);
      call = is_over ? idle_calls.erase(call) : std::next(call);
    }
  }

  // Tells streams, look-ups and a drain of what has changed.
  void publish() {
    for (const std::string& job_id : dispatcher.take_news()) {
      for (auto entry = followers.lower_bound({job_id, 0});
           entry != followers.end() && entry->first == job_id;) {
        Stream& stream = streams.at(entry->second);
        JobUpdate update = dispatcher.collect(job_id, stream.bookmark);
        const bool finished = update.finished;
        if (finished) amend_snapshot(job_id);
        if (finished || !update.events.empty()) stream.watcher(std::move(update));
        if (finished) streams.erase(entry->second);
        entry = finished ? followers.erase(entry) : std::next(entry);
      }
    }
    if (live_version != dispatcher.roster().version()) {
      live_version = dispatcher.roster().version();
      live = std::make_shared<std::vector<Device>>(dispatcher.live_devices());
      live_for_source = std::make_shared<std::vector<Device>>(dispatcher.roster().devices(true));
    }
    changed.notify_all();
  }

  Ticket add_stream(Stream stream) {
    followers.emplace(stream.job_id, ++last_ticket);
    streams.emplace(last_ticket, std::move(stream));
    return last_ticket;
  }

  const bool read_only;
  const Log log;
  const SteadyClock clock;
  Store store;
  const Location location;
  std::atomic<bool> database_moved = false;
  std::unique_ptr<DaemonLock> sole;
  CacheReader reader;

  // Written under the lock, and read without it.
  std::atomic<std::shared_ptr<const std::vector<Device>>> live{
      std::make_shared<std::vector<Device>>()};
  std::atomic<std::shared_ptr<const std::vector<Device>>> live_for_source{live.load()};
  std::atomic<double> last_tick = clock.now();
  std::mutex snapshot_mutex;  // Writing takes both locks, and reading either.
  Snapshot snapshot;

  std::timed_mutex mutex;  // Guards the store, and all from here on.
  std::condition_variable_any changed;
  std::condition_variable_any ticked;
  Dispatcher dispatcher;
  uint64_t live_version = 0;
  Ticket last_ticket = 0;
  std::map<Ticket, Stream> streams;
  std::set<std::pair<std::string, Ticket>> followers;  // The same streams, by job.
  std::map<Ticket, IdleCall> idle_calls;
  std::atomic<bool> closed = false;
  // Last, so that they end first.
  ThreadPool preparing{std::clamp<int>(std::thread::hardware_concurrency(), 2, kMostPreparers)};
  std::jthread ticker;
};

Daemon::Daemon(const std::string& db_path, bool read_only, const FarmPolicy& policy, Log log)
    : state_(std::make_unique<State>(db_path, read_only, policy, std::move(log))) {}

Daemon::~Daemon() = default;

Daemon::Ticket Daemon::tune(TuneRequest request, const Caller& caller, Watcher watcher) {
  State& s = *state_;
  if (s.read_only) throw Error("this server is read-only, and answers only look-ups");
  const bool detach = request.detach;
  const std::lock_guard lock(s.mutex);
  s.watch_database();
  if (s.database_moved) throw s.moved_error();
  s.publish();  // Submitting forgets old jobs, so no stream may be left waiting on one.
  const std::string job_id = s.dispatcher.submit(std::move(request), caller);
  s.amend_snapshot(job_id);
  watcher({.events = {accepted(job_id)}, .finished = detach});
  const Ticket ticket = detach ? 0 : s.add_stream({job_id, std::move(watcher), /*owns_job=*/true});
  s.answer_idle_calls();
  s.publish();
  return ticket;
}

Daemon::Ticket Daemon::watch(const std::string& job_id, Watcher watcher) {
  State& s = *state_;
  const std::lock_guard lock(s.mutex);
  if (s.closed) std::rethrow_exception(shutting_down());
  Bookmark bookmark;
  JobUpdate update = s.dispatcher.collect(job_id, bookmark);
  update.events.insert(update.events.begin(), accepted(job_id));
  const bool finished = update.finished;
  if (finished) s.amend_snapshot(job_id);
  watcher(std::move(update));
  return finished ? 0 : s.add_stream({job_id, std::move(watcher), /*owns_job=*/false, bookmark});
}

Daemon::Ticket Daemon::poll(const PollRequest& request, Reply reply) {
  State& s = *state_;
  const std::lock_guard lock(s.mutex);
  if (s.closed) std::rethrow_exception(shutting_down());
  // A worker has one call open, so it has given up on any earlier one.
  std::erase_if(s.idle_calls, [&](const auto& entry) {
    if (entry.second.worker_id != request.worker_id) return false;
    entry.second.reply({}, nullptr);
    return true;
  });
  PollResponse response = s.dispatcher.poll(request);
  const bool waits = request.active_batch == 0 && !request.leaving && !response.batch;
  if (!waits) reply(std::move(response), nullptr);
  // The end of a batch may have made work for others.
  if (request.active_batch == 0 && !waits) s.answer_idle_calls();
  s.publish();
  if (!waits) return 0;
  s.idle_calls.emplace(++s.last_ticket, State::IdleCall{request.worker_id, std::move(reply),
                                                        s.clock.now() + kLongPollSeconds});
  return s.last_ticket;
}

void Daemon::hang_up(Ticket ticket) {
  State& s = *state_;
  const std::lock_guard lock(s.mutex);
  if (const auto call = s.idle_calls.extract(ticket)) s.dispatcher.hang_up(call.mapped().worker_id);
  if (const auto stream = s.streams.extract(ticket); !stream.empty()) {
    s.followers.erase({stream.mapped().job_id, ticket});
    if (stream.mapped().owns_job) s.dispatcher.stop(stream.mapped().job_id);
  }
  s.publish();
}

void Daemon::stop(const std::string& job_id, const Caller& caller) {
  const std::lock_guard lock(state_->mutex);
  state_->dispatcher.stop(job_id, caller);
  state_->amend_snapshot(job_id);
  state_->publish();
}

FarmStatus Daemon::status() {
  const bool is_fresh = state_->refresh_snapshot();
  std::unique_lock lock(state_->snapshot_mutex);
  auto [status, counters, taken, amended] = state_->snapshot;
  lock.unlock();
  for (JobStatus& job : *status.mutable_jobs()) {
    if (auto newer = amended.extract(job.id())) job = std::move(newer.mapped());
  }
  for (auto& [id, job] : amended) *status.add_jobs() = std::move(job);
  if (!is_fresh) status.set_age_seconds(state_->clock.now() - taken);
  return std::move(status);
}

FarmCounters Daemon::counters() {
  state_->refresh_snapshot();
  const std::lock_guard lock(state_->snapshot_mutex);
  return state_->snapshot.counters;
}

std::vector<KernelResult> Daemon::lookup(const LookupRequest& request) {
  // It must mean the device that tuning it would.
  const bool has_source = device_of_sources(request.kernels).has_value();
  return reader().lookup(request, *(has_source ? state_->live_for_source : state_->live).load());
}

TrialList Daemon::trials(const Tunable& kernel, const TargetQuery& query, bool include_context) {
  const auto& live = kernel->source() != nullptr ? state_->live_for_source : state_->live;
  return reader().trials(kernel, query, *live.load(), include_context);
}

std::vector<Device> Daemon::devices() { return reader().devices(*state_->live.load()); }

CacheReader& Daemon::reader() { return state_->sound_reader(); }

bool Daemon::drain(double seconds, const std::function<void()>& on_begun) {
  State& s = *state_;
  std::unique_lock lock(s.mutex);
  const bool had_streams = !s.streams.empty();
  s.dispatcher.begin_drain();
  on_begun();
  s.publish();
  s.changed.wait_for(lock, std::chrono::duration<double>(seconds),
                     [&] { return s.closed || !s.dispatcher.has_batches_out(); });
  s.closed = true;
  s.dispatcher.save_jobs();
  s.followers.clear();
  for (const auto& [ticket, stream] : std::exchange(s.streams, {})) {
    stream.watcher({.finished = true, .error = shutting_down()});
  }
  for (const auto& [ticket, call] : std::exchange(s.idle_calls, {}))
    call.reply({}, shutting_down());
  s.changed.notify_all();
  return had_streams;
}

}  // namespace kerntune
