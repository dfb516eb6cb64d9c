#include "tuner/target/roofline.h"

#include <algorithm>

namespace kerntune {

Roofline higher_of(Roofline a, const Roofline& b) {
  a.gflops = std::max(a.gflops, b.gflops);
  for (const auto& [bytes, gbps] : b.gbps) a.gbps[bytes] = std::max(a.gbps[bytes], gbps);
  return a;
}

}  // namespace kerntune
