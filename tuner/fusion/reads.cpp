#include "tuner/fusion/reads.h"

#include <algorithm>
#include <utility>

namespace kerntune {
namespace {

// A chain of inlined stencils multiplies a stage's reads. Past this many, they count as anywhere.
constexpr size_t kMostReads = 1024;

using Indices = std::vector<std::optional<Affine>>;

// A read by an inlined stage, which is itself read at `indices`.
Read composed(const Kernel& kernel, Read read, const Stage& inlined, const Indices& indices) {
  for (std::optional<Affine>& index : read.indices) {
    if (!index) continue;
    const std::map<AxisId, int64_t> slopes = std::exchange(index->slopes, {});
    for (const auto& [axis, slope] : slopes) {
      const size_t position = std::ranges::find(inlined.axes, axis) - inlined.axes.begin();
      index =
          scaled_sum(kernel, index,
                     position < indices.size() ? indices[position] : Affine{{{axis, 1}}}, slope);
    }
  }
  return read;
}

}  // namespace

Dataflow::Dataflow(const Pipeline& pipeline, const std::vector<Inlining>& inlining)
    : reads_(inlining.size()), readers_(pipeline.kernel.tensors.size()) {
  const Kernel& kernel = pipeline.kernel;
  std::map<TensorId, int> inlined;
  for (int index = 0; index < std::ssize(inlining); ++index) {
    if (inlining[index] == Inlining::as_epilogue) continue;
    const auto add = [&](Read read, bool is_anywhere) {
      if (is_anywhere || reads_[index].size() >= kMostReads) {
        read.indices = Indices(kernel.tensors[read.tensor].shape.size());
      }
      reads_[index].insert(std::move(read));
    };
    for (const NodeId id : pipeline.nodes_under(pipeline.stages[index].value)) {
      const Node& node = kernel.nodes[id];
      if (node.op != Op::load) continue;
      const auto view = pipeline.views.find(node.tensor);
      const bool is_view = view != pipeline.views.end();
      Read read{is_view ? view->second : node.tensor, {}};
      for (size_t i = 0; i < kernel.tensors[node.tensor].shape.size(); ++i) {
        read.indices.push_back(affine_of(pipeline, node.operands[i]));
      }
      const auto source = inlined.find(read.tensor);
      if (source == inlined.end()) {
        add(std::move(read), is_view);
        continue;
      }
      for (const Read& inner : reads_[source->second]) {
        add(composed(kernel, inner, pipeline.stages[source->second], read.indices), is_view);
      }
    }
    if (inlining[index] == Inlining::into_readers) inlined[pipeline.stages[index].target] = index;
  }
  for (const auto& [tensor, index] : inlined) reads_[index].clear();
  for (int index = 0; index < std::ssize(inlining); ++index) {
    for (const Read& read : reads_[index]) readers_[read.tensor].insert(index);
  }
}

}  // namespace kerntune
