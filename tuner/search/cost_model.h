#pragma once

#include <span>
#include <vector>

#include "tuner/search/features.h"
#include "tuner/search/gaussian_process.h"

namespace kerntune {

// Predicts speeds, where 1 is the best so far. With no results it goes by the hints alone. Two
// learners then correct them: boosted trees find thresholds and interactions in any number of
// results, and a Gaussian process does better with few and knows how unsure it is.
class CostModel {
 public:
  struct Result {
    const Features* features;
    float speed;  // 0 for a failure.
  };

  // Learns from `results`, oldest first, and sets the candidates that the methods below are about.
  // `pending` are being measured. It keeps no pointer.
  void update(std::span<const Result> results, std::span<const Features* const> pending,
              std::span<const Features* const> candidates);

  float speed(size_t candidate) const { return speeds_[candidate]; }
  float deviation(size_t candidate) const;
  // The candidate will be measured, so there is less to learn from those like it.
  void expect(size_t candidate);

 private:
  GaussianProcess process_;
  bool has_results_ = false;
  size_t adapted_at_ = 0;  // How many results there were.
  std::vector<float> speeds_;
};

}  // namespace kerntune
