// The daemon's record of jobs. Each Tune call is a Submission, which has an id and a client. Equal
// submissions share one JobWork: the Job that does the tuning, its EventLog, and its place in the
// JobQueue. Every step of a job runs inside attempt(), which contains its failures, and settle()
// then passes on what those steps changed. The daemon's lock guards all of it.
#pragma once

#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "db/job_store.h"
#include "server/cache/device_selector.h"
#include "server/farm/daemon.h"
#include "server/farm/farm_policy.h"
#include "server/farm/job_queue.h"
#include "server/farm/log.h"
#include "server/tuning/job.h"
#include "tuner/base/random.h"

namespace kerntune {

// How much of a job's event log one watcher has had.
struct Bookmark {
  size_t events = 0;
  uint64_t progress = 0;
};

// What a job has said so far. Of its progress, only the latest is kept.
struct EventLog {
  std::vector<TuneEvent> events;
  TuneEvent progress;
  uint64_t progress_count = 0;
  std::set<int> reported;  // Kernels.
  int without_result = 0;  // Of those.

  void add(std::vector<TuneEvent> more);
};

struct JobWork;

// One client's request, which is what users call a job. Equal ones share their work.
struct Submission {
  JobStatus status;  // Its changing fields count only once it has ended.
  int64_t created = 0;
  JobWork* work = nullptr;  // Null once it has ended.
  std::shared_ptr<const EventLog> event_log{};
  std::exception_ptr error{};
  bool is_stored = false;
};

struct JobWork {
  std::unique_ptr<Job> job;
  DeviceSelector selector;
  int64_t number = 0;                      // They count up.
  std::string outline{};                   // Requests that can merge have the same.
  std::vector<Submission*> submissions{};  // Never empty.
  std::shared_ptr<EventLog> event_log = std::make_shared<EventLog>();
  bool was_resumed = false;

  // The dispatcher's.
  uint64_t last_served = 0;
  std::set<std::string> failed_workers{};
  std::string last_failure{};
  std::optional<double> waiting_since{};  // For a worker.
  bool told_waiting = false;

  // While the database refuses it.
  std::string trouble{};
  double retry_at = 0;
  bool target_is_saved = false;
  double saved_seconds = 0;

  const std::string& id() const { return submissions.front()->status.id(); }
  const std::string& client() const { return submissions.front()->status.client(); }
  int priority() const;
  std::string wanted_device() const;
};

// The jobs that clients have submitted: merging, quotas, their events, and keeping them across a
// restart. It knows nothing of workers. Only save_all() looks at every job. Not thread-safe.
class JobBook {
 public:
  // What it takes by reference must outlive it. If jobs are durable, it resumes the store's.
  JobBook(Store& store, const Clock& clock, const FarmPolicy& policy, const Log& log,
          FarmCounters& counters, Background background);

  // Returns the job's id. Throws InputError, QuotaError or DatabaseError.
  std::string submit(TuneRequest request, const Caller& caller,
                     const std::optional<Target>& target);
  // Ends the job with the best so far. Does nothing for one that has ended.
  void stop(const std::string& id, const Caller& caller);
  // These two throw UnknownJobError, as stop() does.
  Submission& find(const std::string& id);
  JobUpdate collect(const std::string& id, Bookmark& bookmark);
  // Forgets all but the last few hundred jobs to end.
  void forget_old();

  // The unfinished, by number.
  std::map<int64_t, JobWork>& works() { return works_; }
  // The only one that a trial or batch of this id can be from. Null if there is none.
  JobWork* owner_of(uint64_t id);
  // As of the last settle().
  JobQueue& queue() { return queue_; }
  // These two give what has been attempted or submitted since their last calls: the numbers of
  // works, some of which may have ended, and the ids of jobs.
  std::set<int64_t> take_stirred() { return std::exchange(stirred_, {}); }
  std::set<std::string> take_news() { return std::exchange(news_, {}); }
  const std::list<Submission>& submissions() const { return submissions_; }
  static JobStatus status_of(const Submission& submission);

  // Runs a step of a job that is still going. If the step throws, the job fails; but a detached
  // one outwaits the database's troubles.
  void attempt(JobWork& work, const std::function<void(Job&)>& step);
  // Of the jobs that were attempted: takes their news, saves them, and retires the finished.
  void settle();
  // Saves how much time each job has used, however little has passed.
  void save_all();
  void note_database_error();

 private:
  struct Load {
    int jobs = 0;
    int64_t kernels = 0;
  };

  Submission& add(const std::string& id, const std::string& client, TuneRequest request,
                  const Resumption& resumption, const std::optional<Target>& target);
  JobWork* equal_work(const TuneRequest& request, const std::string& outline);
  void retire(JobWork& work);
  std::unique_ptr<Job> make_job(TuneRequest request, const Resumption& resumption);
  void check_quota(const std::string& client, size_t kernels) const;
  void resume_stored();
  void store(Submission& submission);
  void save(JobWork& work, double least_change);
  void suspend(JobWork& work, const std::string& cause);
  void end(Submission& submission, JobStatus::State state, std::exception_ptr error);
  // Removes ended jobs from the store, when it lets them go.
  void tidy_store();

  Store& store_;
  JobStore stored_jobs_;
  const Clock& clock_;
  const FarmPolicy& policy_;
  const Log& log_;
  FarmCounters& counters_;
  Background background_;
  Random random_;
  std::list<Submission> submissions_;  // Oldest first.
  std::unordered_map<std::string, std::list<Submission>::iterator> by_id_;
  std::deque<std::string> ended_;      // Their ids, in the order that they ended.
  std::map<std::string, Load> loads_;  // Of each client that has an unfinished job.
  std::map<int64_t, JobWork> works_;
  int64_t last_number_ = 0;
  std::map<uint64_t, JobWork*> by_first_id_;
  std::set<std::pair<std::string, int64_t>> by_outline_;
  JobQueue queue_;
  std::set<int64_t> unsettled_;
  std::set<int64_t> stirred_;
  std::set<std::string> news_;
  std::vector<std::string> to_remove_;  // From the store.
  double next_removal_ = 0;
  std::optional<double> impatient_until_;
};

}  // namespace kerntune
