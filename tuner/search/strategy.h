#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "tuner/search/moves.h"
#include "tuner/search/warm_start.h"

namespace kerntune {

// Chooses the points of a Space to measure. Results may come back in any order, or never.
class Strategy {
 public:
  // `space` must outlive the strategy.
  Strategy(const Space& space, uint64_t seed) : space_(space), moves_(space, seed) {}
  virtual ~Strategy() = default;

  // A legal point that stands for nothing asked for or told before. Empty if it finds none.
  virtual std::optional<Point> ask() = 0;
  // `time_ms` is empty for a failure. The point need not have been asked for.
  void tell(const Point& point, std::optional<double> time_ms);
  // Keeps ask() from giving any point with this identity.
  void exclude(const std::string& identity) { seen_.insert(identity); }

  // Offers searches of similar shapes or other devices, the most alike first. Call it at most once,
  // before any ask() or tell().
  void prime(const std::vector<PastSearch>& searches);
  // How much of the search's budget is spent, from 0 to 1.
  void set_progress(double fraction) { progress_ = fraction; }

 protected:
  virtual void learn(const Point& /*point*/, std::optional<double> /*time_ms*/) {}
  virtual void learn_from(const std::vector<PastSearch>& /*searches*/) {}

  const Space& space() const { return space_; }
  Moves& moves() { return moves_; }
  const std::vector<Point>& past_winners() const { return past_winners_; }
  double progress() const { return progress_; }
  bool is_new(const std::string& identity) const { return !seen_.contains(identity); }
  // Whether the point is legal and new. If so, it is not new from then on.
  bool claim(const Point& point);
  // Claims the next new winner of a past search, adapted to this space.
  std::optional<Point> claim_past_winner() { return claim_one_of(past_winners_, next_winner_); }
  // The same, and after those the space's own starts.
  std::optional<Point> claim_start();
  // Claims the closest new point to the first start, changing as few knobs as possible. Strategies
  // that guess fall back on it, so that they too use up a small space.
  std::optional<Point> claim_next_in_order();

 private:
  std::optional<Point> claim_one_of(const std::vector<Point>& points, size_t& next);
  bool advance();

  const Space& space_;
  Moves moves_;
  std::unordered_set<std::string> seen_;
  double progress_ = 0;
  std::vector<Point> past_winners_;
  size_t next_winner_ = 0;
  size_t next_start_ = 0;
  // The sweep's place: which free knobs differ from the start, and how many values on each is.
  std::vector<int> changed_;
  std::vector<int> steps_;
  std::optional<Point> listed_;  // In their place, for a space that has an order of its own.
  bool swept_ = false;
};

// The first is the default.
std::vector<std::string_view> strategy_names();
// `name` is one of those, "beam:WIDTH", or empty for the default. These two throw InputError for
// any other.
std::unique_ptr<Strategy> make_strategy(std::string_view name, const Space& space, uint64_t seed);
void check_strategy(std::string_view name);
// Whether the strategy follows results, so that a long time without a gain says that none is left.
bool is_greedy(std::string_view name);

std::unique_ptr<Strategy> make_guided(const Space& space, uint64_t seed);
std::unique_ptr<Strategy> make_beam(const Space& space, uint64_t seed, int width);
std::unique_ptr<Strategy> make_anneal(const Space& space, uint64_t seed);
std::unique_ptr<Strategy> make_evolution(const Space& space, uint64_t seed);
std::unique_ptr<Strategy> make_random(const Space& space, uint64_t seed);

}  // namespace kerntune
