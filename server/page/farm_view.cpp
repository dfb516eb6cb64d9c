#include "server/page/farm_view.h"

#include <algorithm>

#include "proto/messages.h"
#include "tuner/base/figures.h"

namespace kerntune::page {
namespace {

Html state_cell(std::string_view name) {
  std::string words(name);
  std::ranges::replace(words, '_', ' ');
  return Html::of(R"(<span class="{}">{}</span>)", name, words);
}

Html workers_view(const FarmStatus& status) {
  if (status.workers().empty()) {
    return Html("<p>No worker is connected. Start one with <code>kerntune worker</code>.</p>");
  }
  Table table("Workers", {{"Worker"},
                          {"State"},
                          {"Device"},
                          {"Utilisation", kNumber},
                          {"Trials", kNumber},
                          {"Job"},
                          {"Last error"}});
  for (const WorkerStatus& worker : status.workers()) {
    const Device device = from_message(worker.device());
    table.add({text(device.worker), state_cell(name_of(worker.state())),
               Html::of(R"(<span title="{}">{} {}</span>)", describe(device.target), device.name(),
                        device.target.model),
               bar("Utilisation", utilisation_of(worker)), Html::of("{}", worker.trials()),
               text(worker.job()), folded(worker.last_error())});
  }
  return table.html();
}

bool is_unfinished(const JobStatus& job) {
  return job.state() == JobStatus::STATE_QUEUED || job.state() == JobStatus::STATE_RUNNING;
}

Html jobs_view(const FarmStatus& status) {
  if (status.jobs().empty()) {
    return Html("<p>There are no jobs. Submit one with <code>kerntune tune --server</code>.</p>");
  }
  std::vector<JobStatus> jobs(status.jobs().begin(), status.jobs().end());
  std::reverse(std::stable_partition(jobs.begin(), jobs.end(), is_unfinished), jobs.end());
  Table table("Jobs", {{"Job"},
                       {"State"},
                       {"Progress", kNumber},
                       {"Note"},
                       {"Kernels", kNumber},
                       {"Trials", kNumber},
                       {"Workers", kNumber},
                       {"Time", kNumber},
                       {"Client"},
                       {"Priority", kNumber},
                       {"Device"}});
  for (const JobStatus& job : jobs) {
    table.add({text(job.id()), state_cell(name_of(job.state())), bar("Progress", job.fraction()),
               folded(note_of(job)), Html::of("{}/{}", job.kernels_done(), job.kernels()),
               Html::of("{}", job.trials()), Html::of("{}", job.workers()),
               text(clock_time(job.elapsed_seconds())), text(job.client()),
               Html::of("{}", job.priority()), text(job.device())});
  }
  return table.html();
}

}  // namespace

Html farm_view(const FarmStatus& status) {
  using std::ranges::count;
  const std::string age =
      status.age_seconds() > 0
          ? fmt::format(" The daemon is held up, so this is {:.0f} s old.", status.age_seconds())
          : "";
  return Html::of(R"(<h1>Farm</h1><p class="faint">{} of {} busy; {} running, {} queued.{}</p>
<section id="workers"><h2>Workers</h2>{}</section>
<section id="jobs"><h2>Jobs</h2>{}</section>)",
                  count(status.workers(), WorkerStatus::STATE_BUSY, &WorkerStatus::state),
                  counted(std::ssize(status.workers()), "worker"),
                  counted(count(status.jobs(), JobStatus::STATE_RUNNING, &JobStatus::state), "job"),
                  count(status.jobs(), JobStatus::STATE_QUEUED, &JobStatus::state), age,
                  workers_view(status), jobs_view(status));
}

}  // namespace kerntune::page
