#include "server/tuning/trial_queue.h"

#include <algorithm>

namespace kerntune {

size_t TrialQueue::unleased() const { return std::ranges::count(waiting_, 0, &Waiting::batch); }

const Contender* TrialQueue::find(uint64_t id) const {
  const auto trial = std::ranges::find(waiting_, id, &Waiting::id);
  return trial == waiting_.end() ? nullptr : &trial->contender;
}

void TrialQueue::add(std::vector<Contender> contenders, uint64_t& next_id) {
  for (Contender& contender : contenders) waiting_.push_back({next_id++, std::move(contender)});
}

std::vector<Trial> TrialQueue::lease(uint64_t batch, size_t count, bool together) {
  std::vector<Trial> trials;
  for (Waiting& trial : waiting_) {
    const bool goes_alone = !together && trial.losses > 0;
    if (trial.batch != 0 || (goes_alone && !trials.empty())) continue;
    trial.batch = batch;
    trials.push_back({trial.id, trial.contender.program, trial.contender.kernel});
    if (goes_alone || trials.size() == count) break;
  }
  return trials;
}

std::optional<Contender> TrialQueue::settle(uint64_t id) {
  const auto trial = std::ranges::find(waiting_, id, &Waiting::id);
  if (trial == waiting_.end()) return std::nullopt;
  Contender contender = std::move(trial->contender);
  waiting_.erase(trial);
  return contender;
}

void TrialQueue::take_back(uint64_t batch) {
  for (Waiting& trial : waiting_) {
    if (trial.batch == batch) trial.batch = 0;
  }
}

size_t TrialQueue::count_loss(uint64_t batch, int limit) {
  for (Waiting& trial : waiting_) trial.losses += trial.batch == batch ? 1 : 0;
  return std::erase_if(waiting_, [&](const Waiting& trial) { return trial.losses >= limit; });
}

}  // namespace kerntune
