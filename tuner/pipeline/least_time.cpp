#include "tuner/pipeline/least_time.h"

#include <algorithm>

#include "tuner/kernel/canonical.h"
#include "tuner/kernel/work.h"
#include "tuner/pipeline/pipeline.h"

namespace kerntune {
namespace {

// A statement for each stage, with operands before their users.
Kernel as_kernel(const Pipeline& pipeline) {
  Kernel kernel = pipeline.kernel;
  kernel.statements.clear();
  for (const Stage& stage : pipeline.stages) {
    const auto first = stage.axes.begin();
    kernel.statements.push_back({stage.target, {first, first + stage.output_rank}, stage.value});
  }
  return in_canonical_order(kernel, kernel.nodes);
}

}  // namespace

bool is_bound_by_peak(const Kernel& kernel) {
  return std::ranges::all_of(kernel.tensors, [](const Tensor& tensor) {
    return tensor.type == DType::f32 || tensor.type == DType::f64;
  });
}

double least_ms(const Kernel& kernel, const Roofline& roofline) {
  Work work = work_of(kernel);
  // The stages do less than is written where a reduction has only a few distinct results.
  work.operations =
      std::min(work.operations, work_of(as_kernel(split_into_stages(kernel))).operations);
  const double computing =
      is_bound_by_peak(kernel) && roofline.gflops > 0 ? work.operations / roofline.gflops : 0;
  const double gbps = gbps_for(roofline, work.bytes);
  return std::max(computing, gbps > 0 ? work.bytes / gbps : 0) / 1e6;
}

}  // namespace kerntune
