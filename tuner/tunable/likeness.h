// What makes two kernels similar.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace kerntune {

// Databases hold these values. The two hashes may collide, which costs speed and never legality.
struct Likeness {
  int64_t structure = 0;  // Of what the kernel computes, blind to sizes and the values of literals.
  int64_t outline = 0;    // Of how many output and reduction axes each of its stages has.
  double scale = 0;       // The sum of the base-2 logarithms of `extents`.
  std::vector<int64_t> extents{};  // Of each stage's axes.
};

// How many doublings and halvings turn one list of extents into the other.
inline double shape_distance(const std::vector<int64_t>& from, const std::vector<int64_t>& to) {
  const auto at = [](const std::vector<int64_t>& extents, size_t i) {
    return static_cast<double>(i < extents.size() ? extents[i] : 1);
  };
  double distance = 0;
  for (size_t i = 0; i < std::max(from.size(), to.size()); ++i) {
    distance += std::abs(std::log2(at(from, i) / at(to, i)));
  }
  return distance;
}

}  // namespace kerntune
