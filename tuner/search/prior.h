#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "tuner/base/random.h"
#include "tuner/search/boosted_trees.h"
#include "tuner/search/features.h"
#include "tuner/search/warm_start.h"

namespace kerntune {

// A legal point, what it stands for, and how a cost model sees it.
struct Sample {
  Point point;
  std::string identity;
  Features features;
};

// What a past search says of this space's points. The space and the describer must outlive it.
class Prior {
 public:
  Prior(const Space& space, const Describer& describer, const PastSearch& search, Random& random);

  // Whether none of the search's good trials is legal here.
  bool empty() const { return fastest_first_.empty() || fastest_first_[0].speed == 0; }
  std::vector<Point> fastest(size_t count) const;
  // Appends a hint to each sample: its speed in the past search, or else a model's guess at that.
  void add_hints(std::span<Sample> samples);

 private:
  struct Trial {
    Point point;
    float speed;  // 1 for the winner, and 0 for a failure.
  };

  const BoostedTrees& model();

  const Describer& describer_;
  std::vector<Trial> fastest_first_;
  std::unordered_map<std::string, float> speeds_;  // By identity.
  std::optional<BoostedTrees> model_;
};

}  // namespace kerntune
