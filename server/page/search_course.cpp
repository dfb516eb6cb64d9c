#include "server/page/search_course.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>

#include "server/tuning/winner_rules.h"
#include "tuner/base/figures.h"

namespace kerntune::page {
namespace {

constexpr double kLongestPauseSeconds = 60;
constexpr double kSecondsForLongPause = 1;
// Smaller gains are within the noise of one trial.
constexpr double kRealGain = 0.03;
// Far above it, the roofline is what is wrong.
constexpr double kNearRoofline = 0.9;
// Fewer trials than this show no trend.
constexpr int64_t kFewTrials = 20;

// A race's trials are stored in one step.
constexpr double kLongestRaceGapMs = 100;

bool in_one_race(const TrialRecord& earlier, const TrialRecord& later) {
  return earlier.phase == Phase::race && later.phase == Phase::race &&
         static_cast<double>(later.created) - earlier.created <= kLongestRaceGapMs;
}

// The latest of equals. `verify` holds races too, but only with the baseline.
std::span<const TrialRecord> largest_race_of(const std::string& schedule,
                                             const std::vector<TrialRecord>& trials) {
  const auto is_own = [&](const TrialRecord& trial) {
    return !trial.stale && trial.measurement.ok() && trial.schedule == schedule;
  };
  std::span<const TrialRecord> largest;
  for (size_t begin = 0, end = 1; begin < trials.size(); begin = end++) {
    while (end < trials.size() && in_one_race(trials[end - 1], trials[end])) ++end;
    const std::span race(&trials[begin], end - begin);
    if (race.size() >= std::max<size_t>(largest.size(), 2) && std::ranges::any_of(race, is_own))
      largest = race;
  }
  return largest;
}

std::set<std::string_view> faulty_schedules(const std::vector<TrialRecord>& trials) {
  std::set<std::string_view> faulty;
  for (const TrialRecord& trial : trials) {
    if (is_fault(trial.measurement.outcome) && !trial.stale) faulty.insert(trial.schedule);
  }
  return faulty;
}

}  // namespace

bool is_searched(const TrialRecord& trial) { return !trial.stale && trial.phase != Phase::race; }

std::vector<double> seconds_of(const std::vector<TrialRecord>& trials) {
  std::vector<double> seconds(trials.size());
  for (size_t i = 1; i < trials.size(); ++i) {
    const double pause = (static_cast<double>(trials[i].created) - trials[i - 1].created) / 1000;
    seconds[i] = seconds[i - 1] +
                 (pause > kLongestPauseSeconds ? kSecondsForLongPause : std::max(pause, 0.0));
  }
  return seconds;
}

std::vector<size_t> improvements(const std::vector<TrialRecord>& trials, double margin) {
  const std::set<std::string_view> faulty = faulty_schedules(trials);
  std::vector<size_t> found;
  for (size_t i = 0; i < trials.size(); ++i) {
    const Measurement& measured = trials[i].measurement;
    if (!is_searched(trials[i]) || !measured.ok() || faulty.contains(trials[i].schedule)) continue;
    if (found.empty() ||
        measured.time_ms * (1 + margin) < trials[found.back()].measurement.time_ms) {
      found.push_back(i);
    }
  }
  return found;
}

std::string advice(const KernelResult& result, const TrialList& history) {
  const std::vector<TrialRecord>& trials = history.trials;
  if (result.stale) return "This winner is stale. Tune it again.";
  if (history.exhausted) return "More time cannot help: every schedule of its space was tried.";
  const double share = result.roofline_ms / result.time_ms;
  if (share >= kNearRoofline && share <= 1 / kNearRoofline) {
    return fmt::format("More time can gain little: it runs at {} of the roofline.", percent(share));
  }
  const std::vector<size_t> gains = improvements(trials, kRealGain);
  if (gains.empty())
    return "Its trials are not stored, so they cannot tell if more time would help.";
  const int64_t all = std::ranges::count_if(trials, is_searched);
  if (all < kFewTrials) {
    return fmt::format("More time is likely to help: it has had only {}.", counted(all, "trial"));
  }
  const int64_t last =
      std::count_if(trials.begin(), trials.begin() + gains.back() + 1, is_searched);
  const char* verdict =
      2 * last > all ? "More time may help" : "More time is unlikely to help much";
  if (gains.size() == 1) {
    return fmt::format("{}: none of {} trials beat the first by {}.", verdict, all,
                       percent(kRealGain));
  }
  return fmt::format("{}: the last gain of over {} came at trial {} of {}.", verdict,
                     percent(kRealGain), last, all);
}

Rivals rivals(const std::string& winner, const std::vector<TrialRecord>& trials, size_t count) {
  Rivals found;
  const std::span<const TrialRecord> race = largest_race_of(winner, trials);
  std::map<std::string_view, const TrialRecord*> latest;
  for (const TrialRecord& trial : race.empty() ? std::span(trials) : race) {
    if (!trial.stale) latest[trial.schedule] = &trial;
  }
  for (const auto& [schedule, trial] : latest) {
    if (schedule != winner && trial->measurement.ok()) found.trials.push_back(trial);
    if (schedule == winner && !race.empty()) found.raced_ms = trial->measurement.time_ms;
  }
  std::ranges::stable_sort(found.trials, {},
                           [](const TrialRecord* one) { return one->measurement.time_ms; });
  found.trials.resize(std::min(found.trials.size(), count));
  return found;
}

std::string differences(const KnobValues& config, const KnobValues& winner) {
  std::vector<std::string> parts;
  for (const auto& [knob, value] : config) {
    const auto won = winner.find(knob);
    if (won == winner.end() || won->second == value) continue;
    parts.push_back(fmt::format("{} {} ({})", knob, value, won->second));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::map<Outcome, FailureKind> failures(const std::vector<TrialRecord>& trials) {
  std::map<Outcome, FailureKind> kinds;
  for (const TrialRecord& trial : trials) {
    if (trial.measurement.ok()) continue;
    FailureKind& kind = kinds[trial.measurement.outcome];
    ++kind.count;
    kind.latest_message = trial.measurement.message;
  }
  return kinds;
}

}  // namespace kerntune::page
