#include "server/tuning/related_searches.h"

#include <algorithm>
#include <map>
#include <set>

#include "server/cache/catalog.h"

namespace kerntune {
namespace {

// Each costs a trial for its winner, and a model to train.
constexpr size_t kMostSearches = 3;
constexpr size_t kMostOtherTargets = 8;
// Each has adopted the trials of those before it.
constexpr int kMostSiblings = 8;
// A search's last trials are its best informed.
constexpr int kMostRelatedTrials = 160;

// In doublings of one axis, as Relative::distance is.
constexpr double kOtherTargetDistance = 2;
constexpr double kOtherIsaDistance = 2;
constexpr double kGreatestDistance = 12;

struct Source {
  CacheKey key;
  double distance;
};

// A CPU's knobs say nothing of a GPU's.
std::vector<Source> sources_for(Store& store, const Tunable& kernel, const Target& target) {
  const Likeness likeness = kernel->likeness();
  const CacheKey own{kernel->key(), target_key(target)};
  std::vector<Source> sources;
  const auto add = [&](const std::string& on, double distance) {
    for (const Relative& relative :
         store.similar_kernels(likeness, store.target_id(on), kMostSearches + 1)) {
      if (relative.key == own.kernel && on == own.target) continue;
      sources.push_back({{relative.key, on}, relative.distance + distance});
    }
  };
  add(own.target, 0);
  size_t others = 0;
  for (const StoredTarget& other : store.targets()) {
    if (other.target.is_gpu() != target.is_gpu()) continue;
    const std::string key = target_key(other.target);
    if (key == own.target) continue;
    add(key, kOtherTargetDistance + (other.target.isa == target.isa ? 0 : kOtherIsaDistance));
    if (++others == kMostOtherTargets) break;
  }
  std::erase_if(sources, [](const Source& source) { return source.distance > kGreatestDistance; });
  std::ranges::stable_sort(sources, {}, &Source::distance);
  sources.resize(std::min(sources.size(), kMostSearches));
  return sources;
}

// The winner's title was settled in a race, so no lucky trial may count as faster.
PastSearch search_of(const Winner& winner, const std::vector<StoredTrial>& trials) {
  std::map<std::string, PastTrial> latest;
  for (const StoredTrial& trial : trials) {
    PastTrial& past = latest[trial.candidate.schedule] = {trial.candidate.config, std::nullopt};
    if (trial.measurement.ok())
      past.time_ms = std::max(trial.measurement.time_ms, winner.score.time_ms);
  }
  latest.erase(winner.score.candidate.schedule);
  PastSearch search{{winner.score.candidate.config, winner.score.time_ms}};
  for (auto& [schedule, trial] : latest) search.push_back(std::move(trial));
  return search;
}

}  // namespace

std::vector<PastSearch> related_searches(Store& store, const Tunable& kernel,
                                         const Target& target) {
  std::vector<PastSearch> searches;
  for (const Source& source : sources_for(store, kernel, target)) {
    if (const std::optional<Winner> winner = store.winner(source.key)) {
      searches.push_back(search_of(*winner, store.trials(source.key, kMostRelatedTrials)));
    }
  }
  return searches;
}

std::vector<StoredTrial> trials_of_family(Store& store, const Tunable& kernel,
                                          const Target& target) {
  const std::string family = kernel->family();
  const auto in_space = [&](const Candidate& candidate) -> std::optional<Candidate> {
    try {
      return kernel->checked(target, candidate);
    } catch (const InputError&) {
      return std::nullopt;
    }
  };
  const std::string on = target_key(target);
  std::vector<StoredTrial> found;
  std::set<std::string> known;
  for (const std::string& key : store.kernels_of_structure(kernel->likeness().structure,
                                                           store.target_id(on), kMostSiblings)) {
    if (load_kernel(key, store)->family() != family) continue;
    std::vector<StoredTrial> trials = store.trials({key, on});
    // With a stand-in for its default, it was checked against something else.
    const auto is_good_baseline = [](const StoredTrial& one) {
      return one.phase == Phase::baseline && one.measurement.ok();
    };
    if (kernel->checked_against() == "default" && std::ranges::none_of(trials, is_good_baseline))
      continue;
    const std::optional<Winner> winner = store.winner({key, on});
    const bool keeps_winner = winner && in_space(winner->score.candidate);
    std::set<std::string> added;
    for (StoredTrial& trial : trials) {
      const Outcome outcome = trial.measurement.outcome;
      const std::optional<Candidate> own = in_space(trial.candidate);
      if (!own || (known.contains(own->schedule) && outcome != Outcome::wrong_result)) continue;
      // Even one that was retracted hides the copies that older siblings have of it.
      added.insert(own->schedule);
      const bool is_final =
          outcome == Outcome::too_slow ? keeps_winner : outcome != Outcome::timeout;
      trial.candidate = *own;
      if (is_final && trial.generator == kGeneratorVersion) found.push_back(std::move(trial));
    }
    known.merge(added);
  }
  return found;
}

}  // namespace kerntune
