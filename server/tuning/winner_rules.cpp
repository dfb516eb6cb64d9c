#include "server/tuning/winner_rules.h"

#include <algorithm>

namespace kerntune {
namespace {

// Times taken minutes apart drift by over 20%, and those taken in turns by very little.
constexpr double kBeyondDrift = 0.75;
constexpr double kNarrowestTie = 0.02;
constexpr double kWidestTie = 0.2;
// Sharing its cores with other work can double or treble a kernel's time.
constexpr double kFarFactor = 4;

// Whether one limit allows at most twice what another did. A limit of 0 allows anything.
bool within_twice(double limit, double earlier) {
  return earlier == 0 || (limit != 0 && limit <= 2 * earlier);
}

// A search may have had less than it was granted, as when another limit ended it first. Asking for
// about the same again would get no further.
bool covers(const StoredSearch& search, Effort granted) {
  if (search.ending != SearchEnding::completed) return search.ending == SearchEnding::exhausted;
  return within_twice(granted.seconds, search.granted.seconds) &&
         within_twice(granted.trials, search.granted.trials);
}

}  // namespace

bool is_tuned(const std::vector<StoredSearch>& searches, Effort granted) {
  Effort had;
  for (const StoredSearch& search : searches) {
    if (covers(search, granted)) return true;
    had.seconds += search.had.seconds;
    had.trials += search.had.trials;
  }
  return !searches.empty() && granted.seconds <= 2 * had.seconds &&
         granted.trials <= 2 * had.trials;
}

bool is_fault(Outcome outcome) {
  return outcome != Outcome::ok && outcome != Outcome::too_slow && outcome != Outcome::timeout;
}

std::string cause_of(const Measurement& failure) {
  return std::string(name_of(failure.outcome)) + (failure.message.empty() ? "" : ": ") +
         failure.message;
}

bool displaces(const Score& unraced, const Winner& winner) {
  if (unraced.candidate.schedule == winner.score.candidate.schedule) {
    return winner.stale() || !winner.raced;
  }
  return unraced.time_ms < winner.score.time_ms * (winner.raced ? kBeyondDrift : 1);
}

bool is_far_from(double today_ms, double stored_ms) {
  return today_ms > kFarFactor * stored_ms || stored_ms > kFarFactor * today_ms;
}

const Score* race_winner(const std::vector<Score>& scores, const std::string& defender) {
  const auto best = std::ranges::min_element(scores, {}, &Score::time_ms);
  if (best == scores.end()) return nullptr;
  const auto held = std::ranges::find(scores, defender,
                                      [](const Score& score) { return score.candidate.schedule; });
  // On a busy machine, the fastest of several finalists is partly just the luckiest.
  const double tie = std::clamp(best->spread / 2, kNarrowestTie, kWidestTie);
  return held != scores.end() && held->time_ms * (1 - tie) <= best->time_ms ? &*held : &*best;
}

}  // namespace kerntune
