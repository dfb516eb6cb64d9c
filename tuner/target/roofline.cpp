#include "tuner/target/roofline.h"

#include <algorithm>

namespace kerntune {

// Data may be as fast as that of the next smaller size measured, or of any larger one.
double gbps_for(const Roofline& roofline, double bytes) {
  auto size = roofline.gbps.upper_bound(static_cast<int64_t>(bytes));
  if (size == roofline.gbps.begin()) return 0;
  double gbps = 0;
  for (--size; size != roofline.gbps.end(); ++size) gbps = std::max(gbps, size->second);
  return gbps;
}

Roofline higher_of(Roofline a, const Roofline& b) {
  a.gflops = std::max(a.gflops, b.gflops);
  for (const auto& [bytes, gbps] : b.gbps) a.gbps[bytes] = std::max(a.gbps[bytes], gbps);
  return a;
}

}  // namespace kerntune
