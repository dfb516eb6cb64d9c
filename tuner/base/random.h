#pragma once

#include <cstdint>
#include <iterator>

namespace kerntune {

// SplitMix64. Unlike <random>'s distributions, it gives one sequence per seed on every platform.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  // In [0, count); `count` is positive.
  int64_t below(int64_t count) { return static_cast<int64_t>(next() % count); }
  // In [low, high].
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  // In [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  bool chance(double probability) { return uniform() < probability; }

  template <typename Range>
  const auto& pick(const Range& items) {
    return *std::next(std::begin(items), below(std::ssize(items)));
  }

  template <typename Range>
  void shuffle(Range& items) {
    for (auto i = std::ssize(items); i > 1; --i) std::swap(items[i - 1], items[below(i)]);
  }

 private:
  uint64_t state_;
};

}  // namespace kerntune
