#include "server/tuning/task.h"

#include <fmt/format.h>

#include <utility>

#include "server/cache/possible_time.h"
#include "server/tuning/winner_rules.h"

namespace kerntune {
namespace {

constexpr double kDefaultTrialTimeoutSeconds = 60;

}  // namespace

void Task::prepare(Recipe recipe) {
  const auto work = std::make_shared<std::packaged_task<Prepared()>>(
      std::bind_front(follow, std::move(recipe), kernel_, job_.target));
  prepared_ = work->get_future();
  job_.background([work] { (*work)(); });
}

bool Task::is_preparing() const {
  return has_recipe_out() &&
         prepared_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

bool Task::collect() {
  while (has_recipe_out()) {
    if (is_preparing()) return false;
    queue_.add(take(prepared_.get()), job_.next_id);
    advance();
  }
  return true;
}

void Task::advance() {
  if (batches_out_ == 0 && !done_ && !has_recipe_out()) done_ = move_on();
}

std::optional<Batch> Task::urgent_batch() {
  if (!std::exchange(opened_, true)) prepare(open());
  if (!collect() || phase_ == Phase::search || queue_.unleased() == 0) return std::nullopt;
  return lease({queue_.unleased(), race_seconds_});
}

Batch Task::lease(Budget::Allowance allowance) {
  const double timeout = job_.request.trial_timeout_seconds;
  Batch batch{.id = job_.next_id++,
              .kernel = kernel_,
              .target = job_.target,
              .trial_timeout_seconds = timeout > 0 ? timeout : kDefaultTrialTimeoutSeconds,
              .budget_seconds = allowance.seconds,
              .race = phase_ == Phase::race};
  batch.trials = queue_.lease(batch.id, allowance.trials, /*together=*/batch.race);
  complete(batch);
  if (batch.trials.size() == 1 && batch.trials[0].program == batch.reference) {
    batch.reference.reset();
  }
  ++batches_out_;
  return batch;
}

int Task::oldest_witness(Outcome fault) const {
  if (fault != Outcome::wrong_result) return 1;
  // Generator 1 does not allow for Winograd's rounding.
  return std::max(kernel_->oldest_checker(), job_.target.winograd ? 2 : 1);
}

std::string Task::why_unbelievable(const TrialResult& result, int worker_generator) const {
  const Contender* contender = queue_.find(result.trial_id);
  if (contender == nullptr) return "";
  const Measurement& measured = result.measurement;
  if (measured.ok())
    return why_impossible(measured.time_ms, contender->kernel.value_or(kernel_), job_.target);
  if (!is_fault(measured.outcome) || worker_generator >= oldest_witness(measured.outcome))
    return "";
  return fmt::format("it is too old to tell whether {} is at fault; upgrade it ({})",
                     kernel_->name(), cause_of(measured));
}

std::vector<TrialResult> Task::accept(const std::vector<TrialResult>& results) {
  std::vector<TrialResult> accepted;
  std::vector<Measured> measured;
  for (const TrialResult& result : results) {
    if (std::optional<Contender> contender = queue_.settle(result.trial_id)) {
      measured.push_back({std::move(*contender), result.measurement});
      accepted.push_back(result);
    }
  }
  if (accepted.empty()) return {};
  if (phase_ == Phase::race) {
    race_results_.insert(race_results_.end(), measured.begin(), measured.end());
    if (queue_.empty()) commit_race();
  } else {
    record(measured);
  }
  advance();  // It may be a lost worker's late word.
  return accepted;
}

void Task::commit_race() {
  if (race_results_.empty()) return;
  queue_.clear();
  record(std::exchange(race_results_, {}));
}

void Task::end_batch(uint64_t batch, BatchEnding ending, double seconds, size_t results) {
  --batches_out_;
  note_batch(ending, seconds, results);
  commit_race();
  // A batch that comes back untouched counts as lost too, or it could go round for ever.
  const bool is_lost =
      ending == BatchEnding::lost || (ending == BatchEnding::returned && results == 0);
  // Whatever takes workers down must not go on to tour the farm. Nothing is stored against it,
  // since the machines may be to blame.
  if (is_lost && queue_.count_loss(batch, job_.max_losses) > 0) {
    note_dropped_trial(
        fmt::format("lost a worker {} times over one trial of {}; see the workers' logs",
                    job_.max_losses, kernel_->name()));
  }
  queue_.take_back(batch);
  advance();
}

void Task::give_up(const std::string& cause) {
  given_up_for_ = cause;
  queue_.clear();
  race_results_.clear();
  prepared_ = {};
}

void Task::conclude(SearchEnding /*ending*/) { commit_race(); }

}  // namespace kerntune
