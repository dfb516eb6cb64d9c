#include "tuner/target/roofline.h"

#include <algorithm>

#include "tuner/kernel/work.h"

namespace kerntune {

Roofline higher_of(Roofline a, const Roofline& b) {
  a.gflops = std::max(a.gflops, b.gflops);
  for (const auto& [bytes, gbps] : b.gbps) a.gbps[bytes] = std::max(a.gbps[bytes], gbps);
  return a;
}

double least_ms(const Kernel& kernel, const Roofline& roofline) {
  const Work work = work_of(kernel);
  // Narrower types may have faster units.
  const bool is_wide = std::ranges::all_of(kernel.tensors, [](const Tensor& tensor) {
    return tensor.type == DType::f32 || tensor.type == DType::f64;
  });
  const double computing = is_wide && roofline.gflops > 0 ? work.operations / roofline.gflops : 0;
  // Data may be as fast as that of the next smaller size measured, or of any larger one.
  auto size = roofline.gbps.upper_bound(static_cast<int64_t>(work.bytes));
  if (size == roofline.gbps.begin()) return computing / 1e6;
  double gbps = 0;
  for (--size; size != roofline.gbps.end(); ++size) gbps = std::max(gbps, size->second);
  return std::max(computing, work.bytes / gbps) / 1e6;
}

}  // namespace kerntune
