#include "tuner/tunable/kernel_search.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "tuner/base/hash.h"

namespace kerntune {

KernelSearch::KernelSearch(const Tunable& kernel, const Target& target,
                           const SearchOptions& options)
    : candidates_(std::make_unique<CandidateSpace>(kernel->candidates(target, options))),
      strategy_(make_strategy(options.strategy, candidates_->space, options.seed)),
      rivals_(candidates_->rivals) {}

std::optional<Point> KernelSearch::point_of(const Candidate& candidate) const {
  Point point = nearest_point(candidates_->space, candidate.config);
  if (candidates_->space.identify(point) != candidate.schedule) return std::nullopt;
  return point;
}

std::string KernelSearch::space_key() const {
  if (const auto& forced = candidates_->forced) return sha256_hex(forced->schedule);
  std::string text;
  for (const Knob& knob : candidates_->space.knobs) {
    text += fmt::format("{}={}\n", knob.name, fmt::join(knob.values, ","));
  }
  return sha256_hex(text);
}

bool KernelSearch::contains(const Candidate& candidate) const {
  if (const auto& forced = candidates_->forced) return candidate.schedule == forced->schedule;
  return point_of(candidate) ||
         std::ranges::count(candidates_->rivals, candidate.schedule, &Candidate::schedule) > 0;
}

void KernelSearch::prime(const std::vector<PastSearch>& searches) {
  if (!candidates_->forced) strategy_->prime(searches);
}

std::optional<Candidate> KernelSearch::ask() {
  if (candidates_->forced) {
    return std::exchange(forced_is_taken_, true) ? std::nullopt : candidates_->forced;
  }
  if (!rivals_.empty()) {
    Candidate rival = std::move(rivals_.front());
    rivals_.erase(rivals_.begin());
    return rival;
  }
  const std::optional<Point> point = strategy_->ask();
  if (!point) return std::nullopt;
  return Candidate{candidates_->space.identify(*point).value_or(""),
                   candidates_->values_at(*point)};
}

void KernelSearch::tell(const Candidate& candidate, const Measurement& measurement) {
  strategy_->exclude(candidate.schedule);
  std::erase_if(rivals_,
                [&](const Candidate& rival) { return rival.schedule == candidate.schedule; });
  if (candidates_->forced) {
    forced_is_taken_ |= contains(candidate);
  } else if (const std::optional<Point> point = point_of(candidate)) {
    strategy_->tell(*point, measurement.ok() ? std::optional(measurement.time_ms) : std::nullopt);
  }
}

}  // namespace kerntune
