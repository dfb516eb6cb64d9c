#include "tuner/lower/passes.h"

namespace kerntune {

LoopNest build_loops(const Pipeline& pipeline, const Schedule& schedule, const Target& target,
                     StageBuilder* build_stage) {
  LoopNest nest;
  Lowering lowering{pipeline, nest, target};
  for (size_t index = 0; index < pipeline.stages.size(); ++index) {
    const Stage& stage = pipeline.stages[index];
    if (schedule.stages[index].inlined) lowering.inlined.emplace(stage.target, &stage);
  }
  for (TensorId id = 0; id < std::ssize(pipeline.kernel.tensors); ++id) {
    if (const auto view = pipeline.views.find(id); view != pipeline.views.end()) {
      lowering.tensor_buffers.push_back(lowering.tensor_buffers[view->second]);
      continue;
    }
    const Tensor& tensor = pipeline.kernel.tensors[id];
    const Buffer buffer{
        .label = tensor.name,
        .memory = tensor.role == TensorRole::tmp ? Memory::scratch : Memory::argument,
        .type = tensor.type,
        .elements = tensor.elements(),
        .read_only = tensor.role == TensorRole::in};
    lowering.tensor_buffers.push_back(lowering.inlined.contains(id) ? -1 : nest.add_buffer(buffer));
  }
  for (size_t index = 0; index < pipeline.stages.size(); ++index) {
    if (schedule.stages[index].inlined) continue;
    build_stage(lowering, pipeline.stages[index], schedule.stages[index]);
  }
  return nest;
}

}  // namespace kerntune
