// How jobs outlast a restart, and a database that is locked or full.
#include <fmt/format.h>

#include "proto/kernel_bytes.h"
#include "server/farm/job_book.h"

namespace kerntune {
namespace {

constexpr double kRetrySeconds = 2;
// The daemon answers nobody while it waits for a lock. So having once waited in vain, it waits only
// briefly for a while.
constexpr double kImpatientSeconds = 10;
constexpr double kPatienceSeconds = 10;
constexpr double kBriefPatienceSeconds = 0.2;

// Once a job has started, it must go on with the same target, whichever worker comes first.
TuneRequest to_go_on_with(const Job& job) {
  TuneRequest request = job.request();
  if (job.started()) request.target.exact = job.target();
  return request;
}

}  // namespace

void JobBook::resume_stored() {
  for (const StoredJob& stored : stored_jobs_.all()) {
    try {
      add(stored.id, stored.client, request_from_bytes(stored.request),
          {stored.created, stored.seconds_used}, std::nullopt)
          .is_stored = true;
      log_({"job_resumed", fmt::format("job {} resumed", stored.id), {{"job", stored.id}}});
    } catch (const InputError& error) {
      log_({"job_ended",
            fmt::format("job {} cannot be resumed: {}", stored.id, error.what()),
            {{"job", stored.id}, {"state", "failed"}},
            /*is_warning=*/true});
      to_remove_.push_back(stored.id);
    }
  }
}

void JobBook::store(Submission& submission) {
  if (!policy_.durable) return;
  const Job& job = *submission.work->job;
  TuneRequest request = to_go_on_with(job);
  request.priority = submission.status.priority();
  try {
    stored_jobs_.put({submission.status.id(), submission.status.client(), request_bytes(request),
                      job.elapsed(), submission.created});
  } catch (const DatabaseError&) {
    note_database_error();
    throw;
  }
  submission.is_stored = true;
}

void JobBook::save(JobWork& work, double least_change) {
  if (!policy_.durable || !work.job->started()) return;
  attempt(work, [&](const Job& job) {
    if (work.target_is_saved && job.elapsed() - work.saved_seconds < least_change) return;
    for (Submission* submission : work.submissions) {
      if (work.target_is_saved) {
        stored_jobs_.set_seconds_used(submission->status.id(), job.elapsed());
      } else {
        store(*submission);
      }
    }
    work.target_is_saved = true;
    work.saved_seconds = job.elapsed();
  });
}

void JobBook::save_all() {
  for (auto& [number, work] : works_) save(work, /*least_change=*/0);
}

void JobBook::tidy_store() {
  if (impatient_until_ && clock_.now() >= *impatient_until_) {
    impatient_until_.reset();
    store_.connection().set_patience(kPatienceSeconds);
  }
  try {
    for (; !to_remove_.empty() && clock_.now() >= next_removal_; to_remove_.pop_back()) {
      stored_jobs_.remove(to_remove_.back());
    }
  } catch (const DatabaseError&) {
    note_database_error();
    next_removal_ = clock_.now() + kRetrySeconds;
  }
}

void JobBook::note_database_error() {
  ++counters_.database_errors;
  impatient_until_ = clock_.now() + kImpatientSeconds;
  store_.connection().set_patience(kBriefPatienceSeconds);
}

void JobBook::attempt(JobWork& work, const std::function<void(Job&)>& step) {
  unsettled_.insert(work.number);
  if (work.job->finished()) return;
  try {
    step(*work.job);
  } catch (const DatabaseError& error) {
    note_database_error();
    if (!work.job->request().detach) return work.job->fail(std::current_exception());
    suspend(work, error.what());
  } catch (const std::exception&) {
    work.job->fail(std::current_exception());
  }
}

// What the job holds in memory may be ahead of the store, so it starts again from what is stored.
void JobBook::suspend(JobWork& work, const std::string& cause) {
  work.event_log->add(work.job->take_events());
  if (work.trouble != cause) {
    work.event_log->add({notice(cause + "; the job will go on once that is mended")});
    log_({"job_suspended",
          fmt::format("job {} waits: {}", work.id(), cause),
          {{"job", work.id()}},
          /*is_warning=*/true});
  }
  by_first_id_.erase(work.job->first_id());
  work.job =
      make_job(to_go_on_with(*work.job), {work.submissions.front()->created, work.job->elapsed()});
  by_first_id_[work.job->first_id()] = &work;
  work.trouble = cause;
  work.retry_at = clock_.now() + kRetrySeconds;
}

}  // namespace kerntune
