#include "server/farm/job_book.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

namespace kerntune {
namespace {

constexpr size_t kEndedJobsKept = 200;
constexpr size_t kMostNotices = 200;
// Each command takes its own start-up off its time limit.
constexpr double kSameLimitSeconds = 2;
constexpr double kSameLimitShare = 0.05;

// Ids differ from run to run, so a result meant for an earlier server matches nothing.
uint64_t fresh_seed() {
  std::random_device entropy;
  return uint64_t{entropy()} << 32 | entropy();
}

// Whether `running` would give `wanted` its answer, and within its time limit.
bool answers(const Job& running, const TuneRequest& wanted) {
  const TuneRequest& own = running.request();
  const double limit = wanted.time_limit_seconds;
  const double slack = std::max(kSameLimitSeconds, kSameLimitShare * limit);
  const bool in_time =
      (limit == 0) == (own.time_limit_seconds == 0) &&
      std::abs(own.time_limit_seconds - limit) <= slack &&
      (limit == 0 || own.time_limit_seconds - running.elapsed() <= limit + slack / 4);
  return in_time && !running.finished() && own.trials == wanted.trials &&
         own.retune == wanted.retune && own.verify == wanted.verify &&
         own.detach == wanted.detach && own.trial_timeout_seconds == wanted.trial_timeout_seconds &&
         own.target == wanted.target && own.search == wanted.search &&
         own.kernels == wanted.kernels && own.against == wanted.against;
}

std::string outline_of(const TuneRequest& request) {
  return fmt::format("{} {} {} {} {}", request.kernels.empty() ? "" : request.kernels[0]->key(),
                     request.kernels.size(), request.trials, request.search.seed,
                     request.search.schedule);
}

std::string message_of(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const std::exception& cause) {
    return cause.what();
  }
  return "";
}

}  // namespace

void EventLog::add(std::vector<TuneEvent> more) {
  for (TuneEvent& event : more) {
    if (event.has_progress()) {
      progress = std::move(event);
      ++progress_count;
    } else if (!event.has_result()) {
      if (events.size() < reported.size() + kMostNotices) events.push_back(std::move(event));
    } else if (reported.insert(event.result().index()).second) {  // A restarted job repeats them.
      without_result += event.result().status() == v1::KernelResult::STATUS_MISSING ? 1 : 0;
      events.push_back(std::move(event));
    }
  }
}

int JobWork::priority() const {
  int highest = -kMaxPriority;
  for (const Submission* submission : submissions)
    highest = std::max(highest, submission->status.priority());
  return highest;
}

std::string JobWork::wanted_device() const {
  const TargetQuery& query = job->request().target;
  const std::optional<Target>& target = job->target();
  if (target && (query.exact || job->started())) return describe(*target);
  if (!query.selector.empty()) return query.selector;
  return query.tf32 ? "cuda" : query.winograd ? "cpu" : "any device";
}

JobBook::JobBook(Store& store, const Clock& clock, const FarmPolicy& policy, const Log& log,
                 FarmCounters& counters, Background background)
    : store_(store),
      stored_jobs_(store.connection()),
      clock_(clock),
      policy_(policy),
      log_(log),
      counters_(counters),
      background_(std::move(background)),
      random_(fresh_seed()) {
  if (policy.durable) resume_stored();
}

std::unique_ptr<Job> JobBook::make_job(TuneRequest request, const Resumption& resumption) {
  const Job::Options options{random_.next() / 2 + 1, policy_.max_losses, resumption, background_};
  return std::make_unique<Job>(std::move(request), options, store_, clock_);
}

void JobBook::check_quota(const std::string& client, size_t kernels) const {
  const Load load = loads_.contains(client) ? loads_.at(client) : Load{};
  const int jobs = load.jobs + 1;
  const int64_t total = load.kernels + static_cast<int64_t>(kernels);
  if (jobs <= policy_.max_jobs && total <= policy_.max_kernels) return;
  throw QuotaError(
      fmt::format("a client may have {} jobs and {} kernels unfinished, and this would make {} and "
                  "{}; wait for "
                  "some, or cancel them",
                  policy_.max_jobs, policy_.max_kernels, jobs, total));
}

// If this throws, nothing has changed.
Submission& JobBook::add(const std::string& id, const std::string& client, TuneRequest request,
                         const Resumption& resumption, const std::optional<Target>& target) {
  JobStatus status;
  status.set_id(id);
  status.set_client(client);
  status.set_priority(request.priority);
  status.set_detached(request.detach);
  status.set_kernels(static_cast<int>(request.kernels.size()));
  const bool is_new = resumption.since == 0;
  std::list<Submission> added{{std::move(status), is_new ? unix_milliseconds() : resumption.since}};
  Submission& submission = added.front();

  std::map<int64_t, JobWork> fresh;
  const std::string outline = outline_of(request);
  JobWork* work = equal_work(request, outline);
  if (work == nullptr) {
    DeviceSelector selector(request.target.selector);
    const int64_t number = ++last_number_;
    JobWork made{make_job(std::move(request), resumption), std::move(selector), number, outline};
    work = &fresh.emplace(number, std::move(made)).first->second;
    work->was_resumed = !is_new;
    if (target) work->job->aim(*target);
  } else {
    submission.status.set_merged_with(work->id());
  }
  submission.work = work;
  submission.event_log = work->event_log;
  // What the cache answers at once is never queued.
  if (is_new && !work->job->finished()) {
    check_quota(submission.status.client(), submission.status.kernels());
    store(submission);
  }
  counters_.jobs_merged += fresh.empty() ? 1 : 0;
  work->submissions.push_back(&submission);
  works_.merge(fresh);
  by_first_id_[work->job->first_id()] = work;
  by_outline_.emplace(outline, work->number);
  unsettled_.insert(work->number);
  by_id_[submission.status.id()] = added.begin();
  submissions_.splice(submissions_.end(), added);
  Load& load = loads_[submission.status.client()];
  ++load.jobs;
  load.kernels += submission.status.kernels();
  return submission;
}

JobWork* JobBook::equal_work(const TuneRequest& request, const std::string& outline) {
  for (auto entry = by_outline_.lower_bound({outline, 0});
       entry != by_outline_.end() && entry->first == outline; ++entry) {
    JobWork& work = works_.at(entry->second);
    if (answers(*work.job, request)) return &work;
  }
  return nullptr;
}

// A job's ids count up from its first, and those are random and far apart.
JobWork* JobBook::owner_of(uint64_t id) {
  const auto next = by_first_id_.upper_bound(id);
  return next == by_first_id_.begin() ? nullptr : std::prev(next)->second;
}

void JobBook::forget_old() {
  for (; ended_.size() > kEndedJobsKept; ended_.pop_front()) {
    submissions_.erase(by_id_.extract(ended_.front()).mapped());
  }
}

std::string JobBook::submit(TuneRequest request, const Caller& caller,
                            const std::optional<Target>& target) {
  const std::string client = caller.name.empty() ? request.client : caller.name;
  const Submission& submission =
      add(fmt::format("{:012x}", random_.next() >> 16), client, std::move(request), {}, target);
  const JobStatus& added = submission.status;
  log_({"job_accepted",
        fmt::format("job {} accepted: {} kernel(s) for {}{}", added.id(), added.kernels(),
                    submission.work->wanted_device(),
                    added.merged_with().empty() ? "" : ", merged with " + added.merged_with()),
        {{"job", added.id()}, {"client", added.client()}}});
  settle();
  return added.id();
}

Submission& JobBook::find(const std::string& id) {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) {
    throw UnknownJobError(fmt::format("there is no job '{}'; `kerntune status` lists them", id));
  }
  return *found->second;
}

void JobBook::stop(const std::string& id, const Caller& caller) {
  Submission& submission = find(id);
  if (!caller.is_admin && caller.name != submission.status.client()) {
    throw PermissionError(
        fmt::format("job {} is another client's, so only an admin may stop it", id));
  }
  JobWork* work = submission.work;
  if (work == nullptr) return;
  unsettled_.insert(work->number);
  if (work->submissions.size() == 1) {
    submission.status.set_state(JobStatus::STATE_CANCELLED);
    attempt(*work, [](Job& job) { job.stop(); });
    // Even if the database would not take its last words.
    if (!work->job->finished()) work->job->fail(std::make_exception_ptr(Error(work->trouble)));
  } else {
    // The others go on, and this one's events end with the best so far.
    EventLog own = *work->event_log;
    std::exception_ptr error;
    try {
      own.add(work->job->unreported_results());
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    submission.event_log = std::make_shared<EventLog>(std::move(own));
    end(submission, JobStatus::STATE_CANCELLED, error);
    std::erase(work->submissions, &submission);
  }
  settle();
}

JobUpdate JobBook::collect(const std::string& id, Bookmark& bookmark) {
  const Submission& submission = find(id);
  const EventLog& event_log = *submission.event_log;
  JobUpdate update{.finished = submission.work == nullptr, .error = submission.error};
  if (bookmark.progress < event_log.progress_count) update.events.emplace_back(event_log.progress);
  update.events.insert(update.events.end(),
                       event_log.events.begin() + static_cast<ptrdiff_t>(bookmark.events),
                       event_log.events.end());
  bookmark = {event_log.events.size(), event_log.progress_count};
  return update;
}

JobStatus JobBook::status_of(const Submission& submission) {
  JobStatus status = submission.status;
  if (submission.work == nullptr) return status;
  const Job& job = *submission.work->job;
  status.set_state(job.started() ? JobStatus::STATE_RUNNING : JobStatus::STATE_QUEUED);
  status.set_device(submission.work->wanted_device());
  status.set_kernels_done(static_cast<int>(submission.event_log->reported.size()) -
                          submission.event_log->without_result);
  status.set_trials(job.trials());
  status.set_workers(static_cast<int>(job.batches_out()));
  status.set_fraction(submission.event_log->progress.progress().fraction());
  status.set_elapsed_seconds(job.elapsed());
  return status;
}

void JobBook::end(Submission& submission, JobStatus::State state, std::exception_ptr error) {
  JobStatus& status = submission.status = status_of(submission);
  status.set_state(state);
  status.set_reason(message_of(error));
  status.set_workers(0);
  if (state == JobStatus::STATE_DONE) {
    status.set_fraction(1);
    status.set_kernels_done(status.kernels());
  }
  if (submission.is_stored) to_remove_.push_back(status.id());
  submission.work = nullptr;
  ended_.push_back(status.id());
  news_.insert(status.id());
  Load& load = loads_.at(status.client());
  load.kernels -= status.kernels();
  if (--load.jobs == 0) loads_.erase(status.client());
  submission.error = std::move(error);
  ++counters_.jobs_ended[state];
  log_({"job_ended",
        fmt::format("job {} {}{}{}", status.id(), name_of(state),
                    status.reason().empty() ? "" : ": ", status.reason()),
        {{"job", status.id()}, {"state", std::string(name_of(state))}},
        state == JobStatus::STATE_FAILED});
}

void JobBook::settle() {
  while (!unsettled_.empty()) {
    const int64_t number = *unsettled_.begin();
    JobWork& work = works_.at(number);
    save(work, /*least_change=*/1);
    unsettled_.erase(number);
    work.event_log->add(work.job->take_events());
    for (const Submission* submission : work.submissions) news_.insert(submission->status.id());
    if (work.job->finished()) {
      retire(work);
    } else {
      queue_.file(work);
      stirred_.insert(number);
    }
  }
  tidy_store();
}

void JobBook::retire(JobWork& work) {
  const std::exception_ptr& error = work.job->error();
  const JobStatus::State state = error ? JobStatus::STATE_FAILED : JobStatus::STATE_DONE;
  for (Submission* submission : work.submissions) {
    const bool cancelled = submission->status.state() == JobStatus::STATE_CANCELLED;
    end(*submission, cancelled ? JobStatus::STATE_CANCELLED : state, error);
  }
  const int64_t number = work.number;
  queue_.remove(work);
  by_first_id_.erase(work.job->first_id());
  by_outline_.erase({work.outline, number});
  works_.erase(number);
}

}  // namespace kerntune
