#include "tuner/schedule/names.h"

#include <fmt/format.h>

#include <map>
#include <set>

namespace kerntune {
namespace {

StageNames positional_names(const Stage& stage, size_t index) {
  StageNames names{fmt::format("s{}", index), fmt::format("s{}.", index)};
  for (int i = 0; i < stage.rank(); ++i) names.axes.push_back(fmt::format("a{}", i));
  for (size_t i = 0; i < stage.operands.size(); ++i) {
    names.operands.push_back(fmt::format("o{}", i));
  }
  return names;
}

const std::string& tensor_read_by(const Pipeline& pipeline, NodeId operand) {
  const Kernel& kernel = pipeline.kernel;
  NodeId load = operand;
  for (NodeId id : pipeline.nodes_under(operand)) {
    if (kernel.nodes[load].op != Op::load) load = id;
  }
  return kernel.tensors[kernel.nodes[load].tensor].name;
}

// Names the stages from `first` to `last`, which compute one statement. The last is its own.
void name_statement(const Pipeline& pipeline, int first, int last, std::vector<StageNames>& names) {
  const Kernel& kernel = pipeline.kernel;
  const std::string& target = kernel.tensors[pipeline.stages[last].target].name;
  std::set<std::pair<AxisId, AxisId>> all_axes;  // Each after its place in the text.
  for (int index = first; index <= last; ++index) {
    for (AxisId axis : pipeline.stages[index].axes) {
      const auto whole = pipeline.leading_digits.find(axis);
      all_axes.emplace(whole == pipeline.leading_digits.end() ? axis : whole->second, axis);
    }
  }
  // The stage that binds an axis in the text has the text's name for it. One that loops over it as
  // well counts as a further use.
  UniqueNames axes;
  std::map<AxisId, std::string> as_written;
  for (const auto& [place, axis] : all_axes) as_written[axis] = axes.take(kernel.axes[axis].name);

  UniqueNames labels;
  UniqueNames operands;
  for (int index = last; index >= first; --index) {
    const Stage& stage = pipeline.stages[index];
    StageNames& own = names[index];
    own.label = labels.take(target);
    own.knob_prefix = kernel.statements.size() > 1 ? target + "." : "";
    own.knob_suffix = own.label.substr(target.size());
    for (int position = 0; position < stage.rank(); ++position) {
      const AxisId axis = stage.axes[position];
      const bool binds = index == last || position >= stage.output_rank;
      own.axes.push_back(binds ? as_written[axis] : axes.take(kernel.axes[axis].name));
    }
    for (NodeId operand : stage.operands) {
      own.operands.push_back(operands.take(tensor_read_by(pipeline, operand)));
    }
  }
}

}  // namespace

std::vector<StageNames> stage_names(const Pipeline& pipeline, Spelling spelling) {
  const std::vector<Stage>& stages = pipeline.stages;
  std::vector<StageNames> names(stages.size());
  int first = 0;
  for (int index = 0; index < std::ssize(stages); ++index) {
    if (spelling == Spelling::positional) {
      names[index] = positional_names(stages[index], index);
    } else if (index + 1 == std::ssize(stages) ||
               stages[index + 1].statement != stages[index].statement) {
      name_statement(pipeline, first, index, names);
      first = index + 1;
    }
  }
  return names;
}

}  // namespace kerntune
