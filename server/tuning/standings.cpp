#include "server/tuning/standings.h"

#include <algorithm>

#include "server/tuning/winner_rules.h"

namespace kerntune {

Standings::Standings(Store& store, Tunable kernel, Target target, const KernelSearch& search,
                     bool narrowed)
    : store_(store),
      kernel_(std::move(kernel)),
      target_(std::move(target)),
      search_(search),
      narrowed_(narrowed) {}

std::set<std::string> Standings::load(bool retune, int64_t resumed_since) {
  std::set<std::string> own;
  for (const StoredTrial& trial : store_.trials(key_)) {
    // Measuring afresh need not find a wrong result again: not every run's whole output is
    // compared.
    const bool barred = trial.measurement.outcome == Outcome::wrong_result;
    const bool is_own =
        resumed_since > 0 && trial.created >= resumed_since && trial.space == space_key_;
    if (trial.generator != kGeneratorVersion || (retune && !barred && !is_own)) continue;
    const bool raced = trial.phase == Phase::race;
    note({trial.candidate, trial.measurement, in_space(trial.candidate), raced});
    if (is_own && !raced) own.insert(trial.candidate.schedule);
  }
  return own;
}

void Standings::add(const Measured& result, bool raced) {
  const Candidate& candidate = result.contender.candidate;
  const Phase alone = is_same(candidate, baseline_) ? Phase::baseline : Phase::search;
  store_.add_trial(key_, {.space = space_key_,
                          .phase = raced ? Phase::race : alone,
                          .candidate = candidate,
                          .measurement = result.measurement});
  note({candidate, result.measurement, in_space(candidate), raced});
}

void Standings::replace_faulty_winner() {
  const std::optional<Winner> winner = store_.winner(key_);
  if (!winner || !winner->has_todays_code() || !has_failed(winner->score.candidate)) return;
  store_.depose_winner(key_);
  for (const Standing* next : fastest(all().size(), /*in_space_only=*/false)) {
    // Another runner-up has had only samples of its output checked.
    if (!next->raced && !is_same(next->candidate, baseline_) && baseline_ms() > 0) continue;
    store_.set_winner(key_, {.score = score_of(*next),
                             .program = kernel_->program(target_, next->candidate.schedule)});
    return;
  }
}

void Standings::note(const Standing& standing) {
  const Standing* known = find(standing.candidate.schedule);
  if (known != nullptr && known->measurement.outcome == Outcome::wrong_result) return;
  const auto [entry, added] = by_schedule_.insert_or_assign(standing.candidate.schedule, standing);
  if (added) in_order_.push_back(&entry->second);
}

const Standing* Standings::find(const std::string& schedule) const {
  const auto entry = by_schedule_.find(schedule);
  return entry == by_schedule_.end() ? nullptr : &entry->second;
}

std::vector<const Standing*> Standings::fastest(size_t count, bool in_space_only) const {
  std::vector<const Standing*> good;
  for (const Standing* standing : in_order_) {
    if (standing->measurement.ok() && (standing->in_space || !in_space_only)) {
      good.push_back(standing);
    }
  }
  const auto end = good.begin() + static_cast<ptrdiff_t>(std::min(count, good.size()));
  std::partial_sort(good.begin(), end, good.end(), [](const Standing* a, const Standing* b) {
    return a->measurement.time_ms < b->measurement.time_ms;
  });
  good.erase(end, good.end());
  return good;
}

bool Standings::is_sound_baseline(const Candidate& candidate) const {
  const Standing* standing = find(candidate.schedule);
  return is_same(candidate, baseline_) && (standing == nullptr || standing->measurement.ok());
}

double Standings::baseline_ms() const {
  const Standing* standing = find(baseline_.schedule);
  return standing != nullptr && standing->measurement.ok() ? standing->measurement.time_ms : 0;
}

bool Standings::in_space(const Candidate& candidate) const {
  return !narrowed_ || search_.contains(candidate);
}

bool Standings::has_failed(const Candidate& candidate) const {
  const Standing* standing = find(candidate.schedule);
  return standing != nullptr && is_fault(standing->measurement.outcome);
}

Score Standings::score_of(const Standing& standing) const {
  return {standing.candidate, standing.measurement.time_ms, baseline_ms()};
}

}  // namespace kerntune
