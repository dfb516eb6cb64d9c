// The default strategy. A cost model scores a shortlist of points, and the most promising go first.
// Some trials, and all of the last ones, instead change one knob of a leading point.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tuner/base/lists.h"
#include "tuner/search/cost_model.h"
#include "tuner/search/shortlist.h"
#include "tuner/search/strategy.h"

namespace kerntune {
namespace {

constexpr size_t kBlindTrials = 10;
constexpr size_t kLeaders = 3;
// The part of the budget after which only the leaders' neighbours are tried.
constexpr double kEnding = 0.85;

// How many deviations a point's predicted speed is raised by.
constexpr float kCareful = 1;
constexpr float kHopeful = 2.5;
constexpr float kBold = 5;

// These bound the time that planning takes.
constexpr size_t kKeptPoints = 600;
constexpr size_t kFreshPoints = 400;
constexpr size_t kMostNeighbours = 300;
constexpr size_t kMostPending = 256;
constexpr size_t kResultsForEachNews = 25;

class Guided : public Strategy {
 public:
  Guided(const Space& space, uint64_t seed)
      : Strategy(space, seed), shortlist_(space), wanderer_(space.starts[0]) {}

  std::optional<Point> ask() override {
    std::optional<Point> point = choose();
    if (point) pending_.push_back(*point);
    // A trial may never come back.
    if (pending_.size() > kMostPending) pending_.erase(pending_.begin());
    ++asked_;
    return point;
  }

 private:
  void learn_from(const std::vector<PastSearch>& searches) override {
    shortlist_.take_hints(searches, moves().random());
  }

  void learn(const Point& point, std::optional<double> time_ms) override {
    std::erase(pending_, point);
    points_.push_back(point);
    times_ms_.push_back(time_ms.value_or(INFINITY));
  }

  std::optional<Point> choose() {
    // Past searches say which of the space's own starts are worth a trial.
    if (std::optional<Point> start =
            shortlist_.has_priors() ? claim_past_winner() : claim_start()) {
      return start;
    }
    // With nothing to go by, the first trials are spread over the space.
    if (!shortlist_.has_hints() && points_.size() < kBlindTrials && claim(wander()))
      return wanderer_;
    if (is_plan_stale()) plan();
    if (std::optional<Point> point = claim_most_promising()) return point;
    plan();
    if (std::optional<Point> point = claim_most_promising()) return point;
    return claim_next_in_order();
  }

  const Point& wander() {
    return wanderer_ = moves().walk(wanderer_, 2 * moves().free_knobs().size());
  }

  // Planning is the costly step. It waits until there is enough that is new, next to what is known
  // and what is still in flight.
  bool is_plan_stale() const {
    const size_t news = points_.size() - measured_.size();
    return open_.empty() || asked_ - asked_at_plan_ > open_.size() / 4 ||
           news > std::max<size_t>(measured_.size() / kResultsForEachNews, pending_.size());
  }

  // The places of the fastest results, fastest first.
  std::vector<size_t> fastest(size_t count) const {
    std::vector<size_t> order(times_ms_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](size_t i) { return times_ms_[i]; });
    order.resize(std::min(count, order.size()));
    return order;
  }

  // Fast points that are not each other's neighbours.
  std::vector<size_t> leaders() const {
    std::vector<size_t> found;
    for (const size_t result : fastest(10 * kLeaders)) {
      const auto is_near = [&](size_t other) {
        const Point& a = points_[result];
        return std::transform_reduce(a.begin(), a.end(), points_[other].begin(), 0, std::plus(),
                                     std::not_equal_to()) <= 1;
      };
      if (found.size() < kLeaders && std::ranges::none_of(found, is_near)) found.push_back(result);
    }
    return found;
  }

  // Mutations of the fastest results and of the most promising listed points, so that the list
  // climbs the model from one plan to the next.
  std::vector<Point> offspring(size_t count) {
    std::vector<Point> parents = space().starts;
    for (const size_t result : fastest(8)) parents.push_back(points_[result]);
    const std::vector<Sample>& listed = shortlist_.samples();
    for (size_t i = 0; i < std::min<size_t>(16, listed.size()); ++i)
      parents.push_back(listed[i].point);
    Random& random = moves().random();
    std::vector<Point> children;
    for (size_t i = 0; i < count; ++i) {
      const Point& parent = random.pick(parents);
      if (i % 4 == 0) {
        children.push_back(wanderer_ = moves().walk(wanderer_, 3));
      } else {
        children.push_back(i % 4 == 1 ? moves().cross(parent, random.pick(parents))
                                      : moves().mutate(parent));
      }
    }
    return children;
  }

  void drop_least_promising() {
    std::vector<size_t> order;
    for (size_t i = 0; i < shortlist_.samples().size(); ++i) {
      if (is_new(shortlist_.samples()[i].identity)) order.push_back(i);
    }
    if (!open_.empty()) {
      std::ranges::stable_sort(order, std::greater(),
                               [&](size_t i) { return promise(i, kHopeful); });
    }
    order.resize(std::min<size_t>(order.size(), kKeptPoints));
    shortlist_.keep(order);
  }

  std::vector<size_t> list_around(const Point& point) {
    std::vector<Point> neighbours = moves().neighbours(point);
    neighbours.resize(std::min(neighbours.size(), kMostNeighbours));
    return shortlist_.add(neighbours);
  }

  void plan() {
    drop_least_promising();
    shortlist_.add(space().starts);
    shortlist_.add(offspring(measured_.empty() ? 2 * kFreshPoints : kFreshPoints));
    std::ranges::move(shortlist_.describe(std::span(points_).subspan(measured_.size())),
                      std::back_inserter(measured_));
    around_leaders_.clear();
    for (const size_t leader : leaders()) around_leaders_.push_back(list_around(points_[leader]));
    around_past_.clear();
    for (const Point& winner : past_winners()) {
      std::ranges::copy(list_around(winner), std::back_inserter(around_past_));
    }

    const double best_ms = times_ms_.empty() ? 0 : std::ranges::min(times_ms_);
    std::vector<CostModel::Result> results;
    for (size_t i = 0; i < measured_.size(); ++i) {
      const double speed = std::isfinite(times_ms_[i]) ? speed_of(times_ms_[i], best_ms) : 0;
      results.push_back({&measured_[i].features, static_cast<float>(speed)});
    }
    model_.update(results, features_of(shortlist_.describe(pending_)),
                  features_of(shortlist_.samples()));
    open_.clear();
    for (const Sample& sample : shortlist_.samples()) open_.push_back(is_new(sample.identity));
    asked_at_plan_ = asked_;
  }

  static std::vector<const Features*> features_of(const std::vector<Sample>& samples) {
    return mapped(samples, [](const Sample& sample) { return &sample.features; });
  }

  float promise(size_t place, float optimism) const {
    return model_.speed(place) + optimism * model_.deviation(place);
  }

  std::optional<Point> claim_best_of(std::span<const size_t> places, float optimism) {
    while (true) {
      const auto best = std::ranges::max_element(
          places, {}, [&](size_t i) { return open_[i] ? promise(i, optimism) : -INFINITY; });
      if (best == places.end() || !open_[*best]) return std::nullopt;
      open_[*best] = false;
      const Point& point = shortlist_.samples()[*best].point;
      if (!claim(point)) continue;
      model_.expect(*best);
      return point;
    }
  }

  std::optional<Point> claim_around_leaders(size_t first) {
    for (size_t i = 0; i < around_leaders_.size(); ++i) {
      const std::vector<size_t>& around = around_leaders_[(first + i) % around_leaders_.size()];
      if (std::optional<Point> point = claim_best_of(around, kHopeful)) return point;
    }
    return std::nullopt;
  }

  // The turn's step from a leader or a past winner, if it is to be one.
  std::optional<Point> claim_step() {
    if (progress() >= kEnding) return claim_around_leaders(asked_ % 2 == 1 ? asked_ / 2 : 0);
    const size_t turn = asked_ % (shortlist_.has_priors() ? 4 : 3);
    if (turn == 0) return claim_around_leaders(0);
    return turn == 2 ? claim_best_of(around_past_, kCareful) : std::nullopt;
  }

  float optimism() const {
    if (!shortlist_.has_hints()) return kHopeful;
    // Steps already make the most of past searches, so other trials look for what those missed.
    if (shortlist_.has_priors()) return kBold;
    // An estimate is either about right or misleading, so trials take turns at trusting it.
    return asked_ % 2 == 1 ? kCareful : kBold;
  }

  std::optional<Point> claim_most_promising() {
    if (std::optional<Point> point = claim_step()) return point;
    std::vector<size_t> all(open_.size());
    std::iota(all.begin(), all.end(), 0);
    return claim_best_of(all, optimism());
  }

  Shortlist shortlist_;
  CostModel model_;
  Point wanderer_;
  size_t asked_ = 0;
  std::vector<Point> pending_;

  // Each result, in the order told. A failure's time is infinite.
  std::vector<Point> points_;
  std::vector<double> times_ms_;
  std::vector<Sample> measured_;  // As far as the last plan.

  // The last plan, by places in the shortlist.
  std::vector<bool> open_;
  std::vector<std::vector<size_t>> around_leaders_;
  std::vector<size_t> around_past_;
  size_t asked_at_plan_ = 0;
};

}  // namespace

std::unique_ptr<Strategy> make_guided(const Space& space, uint64_t seed) {
  return std::make_unique<Guided>(space, seed);
}

}  // namespace kerntune
