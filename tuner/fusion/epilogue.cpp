#include <algorithm>

#include "tuner/base/lists.h"
#include "tuner/fusion/expand.h"
#include "tuner/fusion/reads.h"

namespace kerntune {

void merge_epilogue(Pipeline& pipeline, const Fusion& fusion, int index) {
  const auto require = [&](bool holds, const char* cause) {
    if (!holds) throw FusionFault{index, cause};
  };
  int source = index - 1;
  while (source >= 0 && fusion.inlining[source] != Inlining::none) --source;
  const Stage& epilogue = pipeline.stages[index];
  require(source >= 0 && pipeline.stages[source].reduces() && !epilogue.reduces(),
          "an epilogue has no reduction, and follows a stage that has one");
  Stage& producer = pipeline.stages[source];
  require(!epilogue.scatter && pipeline.is_prepared(epilogue) == pipeline.is_prepared(producer),
          "an epilogue is no scatter, and is constant if its reduction is");

  std::vector<Inlining> inlining = fusion.inlining;  // With only earlier epilogues merged.
  std::replace(inlining.begin() + index, inlining.end(), Inlining::as_epilogue, Inlining::none);
  const Dataflow flow(pipeline, inlining);
  const auto lengths_of = [&](const Stage& stage) {
    return mapped(pipeline.digits_of_target(stage), [&](Dimension digits) {
      return pipeline.kernel.axes[stage.axes[digits.first]].length;
    });
  };
  const Tensor stored = pipeline.kernel.tensors[producer.target];
  require(stored.role == TensorRole::tmp && flow.readers(producer.target) == std::set{index} &&
              stored.shape == pipeline.kernel.tensors[epilogue.target].shape &&
              lengths_of(producer) == lengths_of(epilogue),
          "an epilogue must be the only reader of a tmp of its own shape");
  require(!flow.reads(source, epilogue.target),
          "an epilogue would overwrite what the reduction reads");

  PipelineEditor editor(pipeline, true);
  const std::vector<NodeId> indices = own_indices(editor, producer);
  std::map<AxisId, NodeId> axes;
  for (size_t i = 0; i < indices.size(); ++i) axes[epilogue.axes[i]] = indices[i];
  const std::map<TensorId, int> inlined = inlined_stages(pipeline, fusion);
  const NodeId value = Expander(editor, inlined, index).expand(epilogue.value, axes);
  const NodeId own = editor.load(producer.target, indices);
  for (const NodeId id : pipeline.nodes_under(value)) {
    const TensorId tensor = editor[id].tensor;
    const bool may_read_it = tensor == producer.target || pipeline.views.contains(tensor) ||
                             (inlined.contains(tensor) && inlined.at(tensor) > source);
    require(id == own || !may_read_it, "an epilogue must read the result only at its own indices");
  }
  producer.value = editor.copy(value, {{own, editor.cast(producer.value, stored.type)}});
  producer.target = epilogue.target;
}

}  // namespace kerntune
