#include "tuner/pipeline/least_time.h"

#include <algorithm>
#include <span>

#include "tuner/kernel/canonical.h"
#include "tuner/kernel/work.h"
#include "tuner/pipeline/pipeline_editor.h"

namespace kerntune {
namespace {

// A statement for each stage, with operands before their users.
Kernel as_kernel(const Pipeline& pipeline) {
  Kernel kernel = pipeline.kernel;
  kernel.statements.clear();
  for (const Stage& stage : pipeline.stages) {
    if (pipeline.is_prepared(stage)) continue;
    const auto first = stage.axes.begin();
    kernel.statements.push_back({stage.target, {first, first + stage.output_rank}, stage.value});
  }
  return in_canonical_order(kernel, kernel.nodes);
}

// Whether a mask may leave out any share of the stage's work, and of what it reads.
bool may_skip(const Pipeline& pipeline, const Stage& stage) {
  if (!stage.reduces() || pipeline.variant.scan_radix > 0) return false;
  const std::vector<Node>& nodes = pipeline.kernel.nodes;
  const Node& term = nodes[stage.body];
  const auto is_left_out = [&](NodeId id) {
    return is_identity(nodes[id], nodes[stage.reduction].op);
  };
  return stage.needed >= 0 ||
         (term.op == Op::where &&
          std::ranges::any_of(std::span(term.operands).subspan(1), is_left_out));
}

}  // namespace

bool is_bound_by_peak(const Kernel& kernel) {
  return std::ranges::all_of(kernel.tensors, [](const Tensor& tensor) {
    return tensor.type == DType::f32 || tensor.type == DType::f64;
  });
}

double least_ms(const Kernel& kernel, const Roofline& roofline) {
  Work work = work_of(kernel);
  // The stages do less than is written where a reduction is a scan or has few distinct results.
  const Pipeline pipeline = split_into_stages(kernel, {.scan_radix = 2, .shares = true});
  if (std::ranges::any_of(pipeline.stages,
                          [&](const Stage& stage) { return may_skip(pipeline, stage); }))
    return 0;
  work.operations = std::min(work.operations, work_of(as_kernel(pipeline)).operations);
  const double computing =
      is_bound_by_peak(kernel) && roofline.gflops > 0 ? work.operations / roofline.gflops : 0;
  const double gbps = gbps_for(roofline, work.bytes);
  return std::max(computing, gbps > 0 ? work.bytes / gbps : 0) / 1e6;
}

}  // namespace kerntune
