// Rewrites that take `//` and `%` out of reductions, where they would hide reuse and strides. They
// are made before any schedule, whose axes and stages are theirs.
#pragma once

#include <optional>

#include "tuner/pipeline/pipeline_editor.h"

namespace kerntune {

// An axis that is divided by a factor of its extent becomes its digits, so that `k // 8` and `k %
// 8` are axes of their own. The statement's axes then cover its target in row-major order.
Statement split_divided_axes(PipelineEditor& editor, Statement statement);

struct Table {
  Statement fill;  // Its value is a reduction.
  NodeId look_up;  // Stands for the whole of the original reduction.
};

// Many points of a reduction may read one element, through indices that divide. Then the
// reduction's other axes are reduced once for each element, into a table. Empty unless that saves a
// third of the work.
std::optional<Table> tabulate(PipelineEditor& editor, NodeId reduction, const std::string& name);

}  // namespace kerntune
