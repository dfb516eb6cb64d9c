#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "tuner/pipeline/pipeline.h"
#include "tuner/tunable/formula.h"

namespace kerntune {
namespace {

// FNV-1a, which unlike std::hash is the same in every build.
int64_t hash_of(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return static_cast<int64_t>(hash);
}

// A node is hashed from its operands' hashes and not their positions, because two literals share a
// node at those sizes that make them equal.
int64_t structure_of(const Kernel& kernel) {
  std::vector<int64_t> hashes;
  hashes.reserve(kernel.nodes.size());
  for (const Node& node : kernel.nodes) {
    std::string text = fmt::format("{} {} {} {}", name_of(node.op), name_of(node.type), node.tensor,
                                   fmt::join(node.axes, ","));
    for (const NodeId operand : node.operands) text += fmt::format(" {}", hashes[operand]);
    hashes.push_back(hash_of(text));
  }
  std::string text;
  for (const Tensor& tensor : kernel.tensors) {
    text += fmt::format("{} {};", name_of(tensor.type), tensor.shape.size());
  }
  for (const Statement& statement : kernel.statements) {
    text += fmt::format("{} {};", statement.target, hashes[statement.value]);
  }
  return hash_of(text);
}

}  // namespace

Likeness likeness_of(const Kernel& kernel) {
  const Pipeline pipeline = split_into_stages(kernel);
  Likeness likeness{.structure = structure_of(kernel)};
  std::string outline;
  for (const Stage& stage : pipeline.stages) {
    outline += fmt::format("{} {};", stage.output_rank, stage.rank());
    for (int position = 0; position < stage.rank(); ++position) {
      likeness.extents.push_back(pipeline.extent(stage, position));
      likeness.scale += std::log2(static_cast<double>(likeness.extents.back()));
    }
  }
  likeness.outline = hash_of(outline);
  return likeness;
}

}  // namespace kerntune
