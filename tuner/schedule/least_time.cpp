#include "tuner/schedule/least_time.h"

#include <algorithm>
#include <map>

#include "tuner/kernel/work.h"
#include "tuner/schedule/stage.h"

namespace kerntune {
namespace {

// A statement for each stage, with operands before their users.
Kernel as_kernel(const Pipeline& pipeline) {
  Kernel kernel = pipeline.kernel;
  kernel.nodes.clear();
  kernel.statements.clear();
  std::map<NodeId, NodeId> copies;
  for (const Stage& stage : pipeline.stages) {
    for (const NodeId id : pipeline.nodes_under(stage.value)) {
      if (!copies.try_emplace(id, static_cast<NodeId>(kernel.nodes.size())).second) continue;
      Node& node = kernel.nodes.emplace_back(pipeline.kernel.nodes[id]);
      for (NodeId& operand : node.operands) operand = copies.at(operand);
    }
    const auto first = stage.axes.begin();
    kernel.statements.push_back(
        {stage.target, {first, first + stage.output_rank}, copies.at(stage.value)});
  }
  return kernel;
}

}  // namespace

double least_ms(const Kernel& kernel, const Roofline& roofline) {
  Work work = work_of(kernel);
  // The stages do less than is written where a reduction has only a few distinct results.
  work.operations =
      std::min(work.operations, work_of(as_kernel(split_into_stages(kernel))).operations);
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
