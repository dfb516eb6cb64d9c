#include "tuner/search/cost_model.h"

#include <algorithm>
#include <numeric>

#include "tuner/base/lists.h"
#include "tuner/search/boosted_trees.h"

namespace kerntune {
namespace {

using Result = CostModel::Result;

// These bound the time that an update takes.
constexpr size_t kMostTreeRows = 600;
constexpr size_t kMostProcessRows = 160;
constexpr size_t kMostPendingRows = 32;
constexpr double kGrowthToAdapt = 1.08;

// Where hints disagree, only one need be like this case, so the guess leans towards the highest.
float guess(const Features& features) {
  const std::vector<float>& hints = features.hints;
  if (hints.empty()) return 0;
  const float mean = std::reduce(hints.begin(), hints.end()) / std::ssize(hints);
  return (mean + std::ranges::max(hints)) / 2;
}

// The fastest results take half of the places. The rest are spread over all speeds.
std::vector<Result> at_most(size_t count, std::span<const Result> results) {
  std::vector<Result> kept(results.begin(), results.end());
  if (kept.size() <= count) return kept;
  std::ranges::stable_sort(kept, std::greater(), &Result::speed);
  const size_t half = count / 2;
  for (size_t i = 0; i < half; ++i) kept[half + i] = kept[half + i * (kept.size() - half) / half];
  kept.resize(2 * half);
  return kept;
}

void add_row(const Features& features, Rows& rows) {
  rows.add(features.smooth);
  rows.extend(features.rough);
  rows.extend(features.hints);
}

void add_row(const Features& features, GaussianProcess::Inputs& inputs) {
  inputs.features.add(features.smooth);
  inputs.trends.add(features.hints);
}

// What the learners must add to the guess.
template <typename Table>
std::pair<Table, std::vector<float>> lessons_of(const std::vector<Result>& results) {
  std::pair<Table, std::vector<float>> lessons;
  for (const Result& result : results) {
    add_row(*result.features, lessons.first);
    lessons.second.push_back(result.speed - guess(*result.features));
  }
  return lessons;
}

template <typename Table>
Table table_of(std::span<const Features* const> rows) {
  Table table;
  for (const Features* features : rows) add_row(*features, table);
  return table;
}

}  // namespace

void CostModel::update(std::span<const Result> results, std::span<const Features* const> pending,
                       std::span<const Features* const> candidates) {
  speeds_ = mapped(candidates, [](const Features* of) { return guess(*of); });
  has_results_ = !results.empty() && !candidates.empty() && !candidates[0]->smooth.empty();
  if (!has_results_) return;

  const auto [rows, tree_targets] = lessons_of<Rows>(at_most(kMostTreeRows, results));
  auto [inputs, targets] = lessons_of<GaussianProcess::Inputs>(at_most(kMostProcessRows, results));
  if (results.size() >= kGrowthToAdapt * adapted_at_) {
    process_.adapt(inputs, targets);
    adapted_at_ = results.size();
  }
  const BoostedTrees trees(rows, tree_targets, /*seed=*/results.size());
  // Trials in flight are taken to turn out as the trees say.
  pending = pending.last(std::min(pending.size(), kMostPendingRows));
  for (const Features* features : pending) add_row(*features, inputs);
  std::ranges::copy(trees.predict(table_of<Rows>(pending)), std::back_inserter(targets));
  const std::vector<float> by_trees = trees.predict(table_of<Rows>(candidates));
  process_.predict(inputs, targets, table_of<GaussianProcess::Inputs>(candidates));
  for (size_t i = 0; i < candidates.size(); ++i) {
    speeds_[i] += (by_trees[i] + process_.mean(i)) / 2;
  }
}

float CostModel::deviation(size_t candidate) const {
  return has_results_ ? process_.deviation(candidate) : 0;
}

void CostModel::expect(size_t candidate) {
  if (has_results_) process_.expect(candidate);
}

}  // namespace kerntune
