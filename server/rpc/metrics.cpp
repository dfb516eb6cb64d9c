#include "server/rpc/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <vector>

namespace kerntune {
namespace {

using prometheus::MetricType;
using Labels = std::vector<std::pair<std::string_view, std::string_view>>;

// The daemon keeps the figures, so each scrape only copies them.
class Page {
 public:
  Page& gauge(const std::string& name, std::string help) {
    families_.push_back({"kerntune_" + name, std::move(help), MetricType::Gauge});
    return *this;
  }

  Page& counter(const std::string& name, std::string help) {
    families_.push_back({"kerntune_" + name + "_total", std::move(help), MetricType::Counter});
    return *this;
  }

  // Adds a value to the latest gauge or counter.
  void add(double value, const Labels& labels = {}) {
    prometheus::ClientMetric& metric = families_.back().metric.emplace_back();
    metric.gauge.value = metric.counter.value = value;
    for (const auto& [name, text] : labels)
      metric.label.push_back({std::string(name), std::string(text)});
  }

  std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

template <typename Key>
int64_t count_of(const std::map<Key, int64_t>& counts, Key key) {
  const auto found = counts.find(key);
  return found == counts.end() ? 0 : found->second;
}

void add_status(const FarmStatus& status, Page& page) {
  page.gauge("status_age_seconds", "How old these figures are, while the daemon is held up.")
      .add(status.age_seconds());
  page.gauge("jobs", "Jobs that have not ended.");
  for (const JobStatus::State state : {JobStatus::STATE_QUEUED, JobStatus::STATE_RUNNING}) {
    page.add(std::ranges::count(status.jobs(), state, &JobStatus::state),
             {{"state", name_of(state)}});
  }
  page.gauge("workers", "Connected workers.");
  for (const WorkerStatus::State state :
       {WorkerStatus::STATE_IDLE, WorkerStatus::STATE_BUSY, WorkerStatus::STATE_SET_ASIDE}) {
    page.add(std::ranges::count(status.workers(), state, &WorkerStatus::state),
             {{"state", name_of(state)}});
  }
}

void add_counters(const FarmCounters& counters, Page& page) {
  page.counter("trials", "Trials that were stored.");
  page.add(count_of(counters.trials, Outcome::ok), {{"outcome", name_of(Outcome::ok)}});
  for (const auto& [outcome, count] : counters.trials) {
    if (outcome != Outcome::ok) page.add(count, {{"outcome", name_of(outcome)}});
  }
  page.counter("jobs_ended", "Jobs that have ended.");
  for (const JobStatus::State state :
       {JobStatus::STATE_DONE, JobStatus::STATE_FAILED, JobStatus::STATE_CANCELLED}) {
    page.add(count_of(counters.jobs_ended, state), {{"state", name_of(state)}});
  }
  page.counter("jobs_merged", "Jobs that shared the work of another.").add(counters.jobs_merged);
  page.counter("leases_lost", "Batches whose worker was lost.").add(counters.leases_lost);
  page.counter("workers_set_aside", "Times that a worker was set aside.")
      .add(counters.workers_set_aside);
  page.counter("database_errors", "Failures of the database.").add(counters.database_errors);
}

}  // namespace

void Metrics::count_call(std::string_view method, RpcCode code, double seconds) {
  const std::lock_guard lock(mutex_);
  ++calls_[{method, code}];
  call_seconds_[method] += seconds;
}

std::string Metrics::text(const FarmStatus& status, const FarmCounters& counters,
                          size_t open_calls) const {
  Page page;
  add_status(status, page);
  add_counters(counters, page);
  page.gauge("open_calls", "Calls in progress, such as streams and long polls.").add(open_calls);
  const std::lock_guard lock(mutex_);
  page.counter("calls", "Calls that have ended.");
  for (const auto& [key, count] : calls_) {
    page.add(count, {{"method", key.first}, {"code", name_of(key.second)}});
  }
  page.counter("call_seconds", "How long those calls were open.");
  for (const auto& [method, seconds] : call_seconds_) page.add(seconds, {{"method", method}});
  return page.text();
}

}  // namespace kerntune
