#include "worker/device/trials.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace kerntune {
namespace {

// A run is stopped at this multiple of the best time, but never sooner than the floor.
constexpr double kTooSlowFactor = 5;
constexpr double kTooSlowFloorSeconds = 0.15;
constexpr double kPatientFactor = 100;
constexpr double kPatientFloorSeconds = 5;
// Stopping a GPU takes a new context, so shorter runs are left to end.
constexpr double kGpuStopFloorSeconds = 1;

// A candidate this much slower than the best in both checks is not timed further. Shorter runs are
// too noisy to tell, and cheap to time anyway.
constexpr double kClearLoserFactor = 2;
constexpr double kClearLoserFloorSeconds = 0.015;
// A GPU is less noisy, and a run this long gains little from what was in its cache.
constexpr double kGpuClearLoserFloorSeconds = 0.001;

constexpr int kTimedRuns = 2;
constexpr double kLongRunSeconds = 0.1;  // Such a kernel is timed once more after its checks.

constexpr double kRoundSeconds = 0.004;  // For each finalist.
constexpr size_t kMostRounds = 45;

// Rounds this short are run a few times even past the deadline, which set-up may have used up.
constexpr double kCheapRoundSeconds = 0.05;
constexpr size_t kFewestCheapRounds = 4;

// `sorted` is not empty. Both round outwards, so that two rounds have a spread.
double lower_quartile(const std::vector<double>& sorted) { return sorted[(sorted.size() - 1) / 4]; }
double upper_quartile(const std::vector<double>& sorted) {
  return sorted.rbegin()[(sorted.size() - 1) / 4];
}

Measurement success(double seconds, int runs) { return {.time_ms = seconds * 1e3, .runs = runs}; }

// Source takes far longer to compile, which makes a closer look cheap. On a CPU its first runs are
// also slow and erratic, while the driver's threads wake.
constexpr Trials::Care kCareForFormulas{0.002, 0.012, {1.5, 1.1}, 7};
constexpr Trials::Care kCareForSource{0.015, 0.05, {2.5, 1.4}, 30};

}  // namespace

Trials::Trials(Bench& bench, CacheMode cache, bool on_host, const MeasureOptions& options,
               const SourceKernel* source)
    : bench_(bench),
      cold_(cache == CacheMode::cold),
      on_host_(on_host),
      options_(options),
      care_(source != nullptr ? kCareForSource : kCareForFormulas),
      // A function that times itself may take far longer than it says.
      patient_(options.patient || (source != nullptr && source->returns_time)),
      least_runs_(source != nullptr ? source->least_runs : 1),
      best_seconds_(options.best_ms > 0 ? options.best_ms / 1e3 : INFINITY) {}

double Trials::too_slow_seconds() const {
  if (patient_) return std::max(kPatientFactor * best_seconds_, kPatientFloorSeconds);
  return std::max(kTooSlowFactor * best_seconds_, kTooSlowFloorSeconds);
}

runner::Limits Trials::limits() const {
  return {options_.trial_timeout.count(),
          std::max(too_slow_seconds(), on_host_ ? 0 : kGpuStopFloorSeconds)};
}

bool Trials::is_clear_loser(double seconds) const {
  if (seconds <= kClearLoserFactor * best_seconds_) return false;
  return on_host_ ? !cold_ && seconds > kClearLoserFloorSeconds
                  : seconds > kGpuClearLoserFloorSeconds;
}

runner::Timed Trials::time(const SharedLibrary& library) {
  const double exact = bench_.check(library, DataSet::exact, limits());
  if (!on_host_ && exact > too_slow_seconds()) {
    throw TrialFailure(Outcome::too_slow, "several times slower than the best");
  }
  // Infinities and subnormals may be slow, which says nothing about the timed data.
  for (const DataSet set : bench_.further_sets()) {
    bench_.check(library, set, {options_.trial_timeout.count(), INFINITY});
  }
  // The last check has the timed data and alignment, and a warm runner.
  const double random = bench_.check(library, DataSet::random, limits());
  if (options_.check_only) return {};
  const double shortest = std::min(exact, random);
  if (least_runs_ == 1 && is_clear_loser(shortest)) return {random, 1};
  runner::Timed timed =
      bench_.time(library, {0, limits(), cold_, care_.glance_seconds, least_runs_});
  if (!cold_ && random < timed.seconds) timed = {random, timed.runs + 1};
  for (const double factor : care_.close_factors) {
    if (shortest > kLongRunSeconds || timed.seconds > factor * best_seconds_) break;
    const runner::Timed more =
        bench_.time(library, {0, limits(), cold_, care_.look_seconds, kTimedRuns});
    timed = {std::min(timed.seconds, more.seconds), timed.runs + more.runs};
  }
  if (timed.seconds < best_seconds_) {
    compare_whole_output(library);
    best_seconds_ = timed.seconds;
  }
  return timed;
}

void Trials::compare_with(const Built& reference) {
  if (const auto* library = std::get_if<SharedLibrary>(&reference)) reference_ = *library;
}

// A fault of the reference is not the candidate's. The race will find it.
void Trials::compare_whole_output(const SharedLibrary& library) {
  if (!reference_) return;
  try {
    bench_.keep(reference_, DataSet::random, {options_.trial_timeout.count(), INFINITY});
  } catch (const TrialFailure&) {
    reference_ = nullptr;
    return;
  }
  std::optional<Measurement> fault_of_reference;
  bench_.compare(library, DataSet::random, limits(), fault_of_reference);
}

Measurement Trials::measure(const Built& candidate) {
  if (const auto* failure = std::get_if<Measurement>(&candidate)) return *failure;
  const auto& library = std::get<SharedLibrary>(candidate);
  if (options_.may_skip && library->spill_bytes > 0) {
    return {
        .outcome = Outcome::too_slow,
        .message = fmt::format("not run: it spills {} bytes of registers", library->spill_bytes)};
  }
  try {
    const runner::Timed timed = time(library);
    Measurement measured = success(timed.seconds, timed.runs);
    measured.message = bench_.remark_on(library);
    return measured;
  } catch (const TrialFailure& failure) {
    return failure.measurement();
  }
}

void Trials::cross_check(std::vector<Entrant>& entrants, DataSet set) {
  const auto attempt = [](Entrant& entrant, auto action) {
    try {
      if (!entrant.failure) action();
    } catch (const TrialFailure& failure) {
      entrant.failure = failure.measurement();
    }
  };
  // If the baseline fails, the next finalist takes its place and all are compared again.
  for (auto baseline = entrants.begin(); baseline != entrants.end(); ++baseline) {
    const auto keep = [&] { bench_.keep(baseline->library, set, limits()); };
    attempt(*baseline, keep);
    for (auto other = baseline + 1; other != entrants.end() && !baseline->failure; ++other) {
      attempt(*other, [&] { bench_.compare(other->library, set, limits(), baseline->failure); });
      // A crash takes the kept outputs with it.
      attempt(*baseline, keep);
    }
    if (!baseline->failure) return;
  }
}

void Trials::time_round(std::vector<Entrant>& entrants, size_t round) {
  for (size_t turn = 0; turn < entrants.size(); ++turn) {
    // Nobody always goes first.
    Entrant& entrant = entrants[(round + turn) % entrants.size()];
    if (entrant.failure) continue;
    try {
      const runner::Timed timed =
          bench_.time(entrant.library, {0, limits(), cold_, kRoundSeconds, 1});
      entrant.seconds.insert(std::ranges::upper_bound(entrant.seconds, timed.seconds),
                             timed.seconds);
      entrant.runs += timed.runs;
    } catch (const TrialFailure& failure) {
      entrant.failure = failure.measurement();
    }
  }
}

bool Trials::is_decided(const std::vector<Entrant>& entrants) {
  std::vector<std::pair<double, double>> ranges;
  for (const Entrant& entrant : entrants) {
    if (!entrant.failure)
      ranges.emplace_back(lower_quartile(entrant.seconds), upper_quartile(entrant.seconds));
  }
  std::ranges::sort(ranges);
  return ranges.size() < 2 || ranges[0].second < ranges[1].first;
}

Measurements Trials::race(std::span<const Built> finalists, Instant deadline) {
  // The baseline takes part however slow it is.
  best_seconds_ = INFINITY;
  std::vector<Entrant> entrants(finalists.size());
  for (size_t i = 0; i < finalists.size(); ++i) {
    if (const auto* failure = std::get_if<Measurement>(&finalists[i])) {
      entrants[i].failure = *failure;
    } else {
      entrants[i].library = std::get<SharedLibrary>(finalists[i]);
    }
  }
  for (const DataSet set : bench_.further_sets()) cross_check(entrants, set);
  for (const DataSet set : kUsualDataSets) cross_check(entrants, set);

  for (size_t round = 0; round < kMostRounds && !options_.check_only; ++round) {
    const Instant start = now();
    time_round(entrants, round);
    const Seconds length = now() - start;
    // One round is too few to trust, unless its runs were long enough to average out noise.
    const bool enough = round > 0 || length.count() > kLongRunSeconds * std::ssize(entrants);
    if (length.count() < kCheapRoundSeconds && round + 1 < kFewestCheapRounds) continue;
    if (enough && now() + length > deadline) break;
    if (round + 1 >= care_.fewest_rounds && is_decided(entrants)) break;
  }

  Measurements results;
  for (const Entrant& entrant : entrants) {
    Measurement& result = *results.emplace_back(entrant.failure.value_or(Measurement{}));
    if (entrant.failure || entrant.seconds.empty()) continue;
    // Noise only adds time, yet one lucky round should not win.
    const double seconds = lower_quartile(entrant.seconds);
    result = success(seconds, entrant.runs);
    result.message = bench_.remark_on(entrant.library);
    result.spread = upper_quartile(entrant.seconds) / seconds - 1;
  }
  return results;
}

}  // namespace kerntune
