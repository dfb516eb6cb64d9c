#include "worker/check/samples.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "tuner/base/random.h"

namespace kerntune {
namespace {

enum class Spot : uint8_t { corner, edge, anywhere };

// Next to either end of the axis, or to a boundary between tiles, most often the last one.
int64_t edge_index(int64_t extent, Random& random) {
  constexpr std::array kTiles{2, 3, 4, 6, 8, 12, 14, 16, 24, 32, 48, 64, 96, 128, 256, 512, 1024};
  const int64_t tile = random.pick(kTiles);
  int64_t index = 0;
  switch (random.below(4)) {
    case 0: index = random.below(3); break;
    case 1: index = extent - 1 - random.below(random.chance(0.5) ? 3 : 16); break;
    case 2: index = extent / tile * tile - random.below(2); break;
    default: index = random.below(extent / tile + 1) * tile - random.below(2);
  }
  return std::clamp<int64_t>(index, 0, extent - 1);
}

int64_t pick_offset(const Tensor& tensor, Spot spot, Random& random) {
  int64_t offset = 0;
  for (const int64_t extent : tensor.shape) {
    int64_t index = random.below(extent);
    if (spot == Spot::corner) index = random.below(2) * (extent - 1);
    if (spot == Spot::edge && random.chance(0.75)) index = edge_index(extent, random);
    offset = offset * extent + index;
  }
  return offset;
}

}  // namespace

std::vector<int64_t> choose_samples(const Tensor& tensor, int64_t limit, uint64_t seed) {
  const int64_t elements = tensor.elements();
  const int64_t count = std::min(elements, limit);
  std::vector<int64_t> offsets;
  std::unordered_set<int64_t> seen(count);
  const auto add = [&](int64_t offset) {
    if (std::ssize(offsets) < count && seen.insert(offset).second) offsets.push_back(offset);
  };
  add(elements - 1);
  add(0);
  Random random(seed);
  constexpr std::array kSpots{Spot::corner, Spot::edge, Spot::anywhere, Spot::edge};
  for (int64_t turn = 0; std::ssize(offsets) < count && turn < 2 * count; ++turn) {
    add(pick_offset(tensor, kSpots[turn % kSpots.size()], random));
  }
  // Random picks repeat more and more in a small tensor, so the rest is taken from its end.
  for (int64_t offset = elements - 1; std::ssize(offsets) < count; --offset) add(offset);
  return offsets;
}

}  // namespace kerntune
