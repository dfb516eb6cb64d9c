#include "tuner/search/prior.h"

#include <algorithm>

#include "tuner/base/lists.h"

namespace kerntune {
namespace {

constexpr size_t kMostTrainingRows = 1000;
// Speeds this close are not told apart by timing, so the seed orders them. Otherwise every seed
// would make the same search, and miss the same points.
constexpr double kNoise = 0.02;

// Other priors' hints are left out, so that each speaks for itself.
void add_row_without_hints(const Features& features, Rows& rows) {
  rows.add(features.smooth);
  rows.extend(features.rough);
}

}  // namespace

Prior::Prior(const Space& space, const Describer& describer, const PastSearch& search,
             Random& random)
    : describer_(describer) {
  const PastTrial* winner = winner_of(search);
  if (winner == nullptr) return;
  for (const PastTrial& trial : search) {
    const double speed = trial.time_ms ? speed_of(*trial.time_ms, winner->time_ms.value_or(0)) : 0;
    fastest_first_.push_back({nearest_point(space, trial.config),
                              static_cast<float>(speed * (1 - kNoise * random.uniform()))});
  }
  std::ranges::stable_sort(fastest_first_, std::greater(), &Trial::speed);
  std::erase_if(fastest_first_, [&](const Trial& trial) {
    const std::optional<std::string> identity = space.identify(trial.point);
    return !identity || !speeds_.emplace(*identity, trial.speed).second;
  });
}

std::vector<Point> Prior::fastest(size_t count) const {
  return mapped(std::span(fastest_first_).first(std::min(count, fastest_first_.size())),
                &Trial::point);
}

const BoostedTrees& Prior::model() {
  if (model_) return *model_;
  Rows rows;
  std::vector<float> speeds;
  const size_t step = fastest_first_.size() / kMostTrainingRows + 1;
  for (size_t i = 0; i < fastest_first_.size(); i += step) {
    add_row_without_hints(describer_.describe(fastest_first_[i].point), rows);
    speeds.push_back(fastest_first_[i].speed);
  }
  return model_.emplace(rows, speeds, /*seed=*/0);
}

void Prior::add_hints(std::span<Sample> samples) {
  Rows rows;
  std::vector<Features*> unknown;
  for (Sample& sample : samples) {
    if (const auto known = speeds_.find(sample.identity); known != speeds_.end()) {
      sample.features.hints.push_back(known->second);
    } else {
      add_row_without_hints(sample.features, rows);
      unknown.push_back(&sample.features);
    }
  }
  if (unknown.empty()) return;
  const std::vector<float> guesses = model().predict(rows);
  for (size_t i = 0; i < unknown.size(); ++i) unknown[i]->hints.push_back(guesses[i]);
}

}  // namespace kerntune
