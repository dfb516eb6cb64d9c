#pragma once

#include <map>

#include "tuner/fusion/fusion.h"
#include "tuner/pipeline/pipeline_editor.h"

namespace kerntune {

// Writes out loads of tensors as the values of their stages, so that a formula can be looked at as
// a whole however it was cut into statements. With an editor that shares, equal parts are one node.
class Expander {
 public:
  // `stages` has those to write out, by target. A load with an `else` stays. Faults are of
  // `blamed`.
  Expander(PipelineEditor& editor, std::map<TensorId, int> stages, int blamed)
      : editor_(editor), stages_(std::move(stages)), blamed_(blamed) {}

  // Throws FusionFault if the result would be very large.
  NodeId expand(NodeId root, const std::map<AxisId, NodeId>& axes = {});
  // What the stage stores at these indices.
  NodeId element(const Stage& stage, const std::vector<NodeId>& indices);

 private:
  PipelineEditor& editor_;
  std::map<TensorId, int> stages_;
  int blamed_;
  std::map<NodeId, NodeId> loads_;
  int work_ = 0;
};

// The indices of the element that a stage stores.
std::vector<NodeId> own_indices(PipelineEditor& editor, const Stage& stage);

// The stages that are inlined into their readers, by target.
std::map<TensorId, int> inlined_stages(const Pipeline& pipeline, const Fusion& fusion);

// Makes stage `index` the epilogue of the last stage with loops before it. Throws FusionFault.
void merge_epilogue(Pipeline& pipeline, const Fusion& fusion, int index);

}  // namespace kerntune
