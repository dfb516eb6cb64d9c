#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "tuner/search/prior.h"

namespace kerntune {

// The points that a cost model chooses among, since a space is too large to score whole. Each
// stands for something different. The space must outlive it.
class Shortlist {
 public:
  explicit Shortlist(const Space& space) : space_(space), describer_(space) {}

  // Samples get a hint from each search that says anything of this space, and its fastest points
  // are listed. Call it before all else.
  void take_hints(const std::vector<PastSearch>& searches, Random& random);
  bool has_priors() const { return !priors_.empty(); }
  bool has_hints() const { return has_priors() || space_.estimate != nullptr; }

  const std::vector<Sample>& samples() const { return samples_; }
  // The points must be legal.
  std::vector<Sample> describe(std::span<const Point> points);
  // Lists those that are legal and stand for something not yet listed, and returns their places
  // along with the places of those that were listed already.
  std::vector<size_t> add(std::span<const Point> points);
  // Keeps the samples at those places, in that order.
  void keep(std::span<const size_t> places);

 private:
  const Space& space_;
  Describer describer_;
  std::vector<Prior> priors_;
  std::vector<Sample> samples_;
  std::unordered_map<std::string, size_t> places_;  // By identity.
};

}  // namespace kerntune
