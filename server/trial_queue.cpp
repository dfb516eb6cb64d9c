#include "server/trial_queue.h"

#include <algorithm>

namespace kerntune {

void TrialQueue::add(std::vector<Contender> contenders) {
  for (Contender& contender : contenders) waiting_.push_back({next_id_++, std::move(contender)});
}

std::vector<Trial> TrialQueue::lease(size_t count, bool together) {
  if (!together && !waiting_.empty() && waiting_.front().losses > 0) count = 1;
  std::vector<Trial> trials;
  for (Waiting& trial : waiting_) {
    trial.leased = trials.size() < count;
    if (trial.leased) trials.push_back({trial.id, trial.contender.program});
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

int TrialQueue::count_loss() {
  int most = 0;
  for (Waiting& trial : waiting_) {
    if (trial.leased) most = std::max(most, ++trial.losses);
  }
  return most;
}

}  // namespace kerntune
