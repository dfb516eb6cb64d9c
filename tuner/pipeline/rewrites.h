// Rewrites of a statement that come before any schedule, whose axes and stages are theirs. The
// first two take `//` and `%` out of reductions, where they would hide reuse and strides.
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

struct Scan {
  std::vector<Statement> fills;  // In the order that they run.
  NodeId look_up;                // Stands for the whole of the original reduction.
};

// A reduction may take the terms before or after some position, and its term not depend on that
// position. Then all the results are prefixes of one sequence. Tables hold the prefixes within each
// run of `radix` terms, then those of the runs' totals, and so on. If the terms on both sides
// count, each side has its scan. Empty unless that saves work.
std::optional<Scan> as_scan(PipelineEditor& editor, NodeId reduction, int radix,
                            const std::string& name);

// A reduction whose term is another of its kind becomes one over the axes of both. Empty if the
// expression has none, or if both are long.
std::optional<NodeId> flatten_reductions(PipelineEditor& editor, NodeId root);

struct Scattering {
  Scatter scatter;
  // Terms may add a NaN, or the fill of a `max`, to the rows that they do not pick. Then a result
  // is also combined with `stray` where `has_stray` holds.
  NodeId stray = -1;
  NodeId has_stray = -1;
};

// A term may count only in the one position of an output axis that its data picks.
std::optional<Scattering> as_scatter(PipelineEditor& editor, NodeId reduction);

// A sum of products of narrow integers, as sums of Op::dot. That takes two words of 32 bits, which
// each hold neighbouring terms, and adds up their products. The first word's terms are of the type
// that it names, and the second's are signed. Empty unless the factors fit and it saves work.
std::optional<NodeId> pack_dot_products(PipelineEditor& editor, NodeId reduction, DType first);

struct Transposition {
  std::vector<Statement> fills;
  NodeId look_up;  // Stands for the whole of the original reduction.
};

// A sum of products over several axes, as a convolution is, then has its longest axis innermost,
// and reads copies in which that is contiguous. Empty unless it needs some, and they are reused.
std::optional<Transposition> with_longest_axis_last(PipelineEditor& editor, NodeId reduction,
                                                    const std::string& name);

struct Winograd {
  struct Step {
    Statement fill;
    std::vector<int> unrolled;  // As Stage::unrolled.
  };
  std::vector<Step> steps;  // In the order that they run.
  NodeId look_up;           // Stands for the whole of the original reduction.
};

// An f32 sum of products may have two axes of extent 3 that each slide along an output axis of one
// factor. Then transforms of both factors give a tile of results with fewer products, and with
// other rounding. Empty unless there are enough channels for that to pay.
std::optional<Winograd> as_winograd(PipelineEditor& editor, NodeId reduction, int tile,
                                    const std::string& name);

// The calls of functions such as `exp` that a kernel makes several times with the same values,
// under any names of axes.
class RepeatedExpressions {
 public:
  explicit RepeatedExpressions(PipelineEditor& editor);

  // Makes the statement load them from tables. Gives the statements that fill those which are new.
  std::vector<Statement> share(Statement& statement, const std::string& name);

 private:
  // Equal for two calls that differ only in their axes, which it lists as they appear.
  std::string signature_of(NodeId call, std::vector<AxisId>& axes) const;
  std::vector<NodeId> outermost_calls(NodeId root) const;
  bool is_reused(NodeId root, NodeId call) const;

  PipelineEditor& editor_;
  std::map<std::string, int> uses_;
  std::map<std::string, TensorId> tables_;
};

// A condition on the reduction's free axes that holds wherever `value` uses its result, or -1.
NodeId where_needed(PipelineEditor& editor, NodeId value, NodeId reduction);

}  // namespace kerntune
