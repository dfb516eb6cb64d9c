#include "tuner/search/shortlist.h"

#include "tuner/base/lists.h"

namespace kerntune {
namespace {

constexpr size_t kPointsOfEachPrior = 100;

}  // namespace

void Shortlist::take_hints(const std::vector<PastSearch>& searches, Random& random) {
  for (const PastSearch& search : searches) {
    if (priors_.emplace_back(space_, describer_, search, random).empty()) priors_.pop_back();
  }
  for (const Prior& prior : priors_) add(prior.fastest(kPointsOfEachPrior));
}

std::vector<Sample> Shortlist::describe(std::span<const Point> points) {
  std::vector<Sample> samples = mapped(points, [&](const Point& point) {
    return Sample{point, space_.identify(point).value_or(""), describer_.describe(point)};
  });
  for (Prior& prior : priors_) prior.add_hints(samples);
  return samples;
}

std::vector<size_t> Shortlist::add(std::span<const Point> points) {
  const size_t listed = samples_.size();
  std::vector<size_t> places;
  for (const Point& point : points) {
    const std::optional<std::string> identity = space_.identify(point);
    if (!identity) continue;
    const auto [entry, is_new] = places_.emplace(*identity, samples_.size());
    if (is_new) samples_.push_back({point, *identity, describer_.describe(point)});
    places.push_back(entry->second);
  }
  for (Prior& prior : priors_) prior.add_hints(std::span(samples_).subspan(listed));
  return places;
}

void Shortlist::keep(std::span<const size_t> places) {
  std::vector<Sample> kept;
  places_.clear();
  for (const size_t place : places) {
    places_.emplace(samples_[place].identity, kept.size());
    kept.push_back(std::move(samples_[place]));
  }
  samples_ = std::move(kept);
}

}  // namespace kerntune
