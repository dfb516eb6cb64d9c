// The algebra of an online reduction's term: how it depends on results that are still running, and
// when a mask makes it vanish.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "tuner/pipeline/pipeline_editor.h"

namespace kerntune {

// A term that is written out in full. A part that ignores `axis` is the same all along a row.
struct Term {
  PipelineEditor& editor;
  NodeId root;
  Op reduction;
  AxisId axis;
  const std::set<TensorId>& running;   // The results of online reductions.
  const std::set<TensorId>& extremes;  // Of those, the results of a `max` or `min`.
  // Those that depend on them or exist only block by block, and could not be written out.
  const std::set<TensorId>& opaque;

  bool varies(NodeId id) const { return editor.pipeline().depends(id, axis); }
  bool reads(NodeId id, const std::set<TensorId>& tensors) const;
  // Whether it can be computed cheaply in a block that is skipped.
  bool is_at_hand(NodeId id) const;
  bool is_fixed(NodeId id) const { return is_at_hand(id) && !reads(id, running); }
  // The size of its largest number, if it is at hand and seems meant to make a term vanish. Or 0.
  double mask_size(NodeId id) const;
};

// A factor of a term that depends on running results, and not on the axis.
struct Factor {
  Op op;  // mul or div by `value`, or exp or exp2 of it.
  NodeId value;
  NodeId addend = -1;  // Of an exponent: the part that `value` is a multiple of.
};

// The term is a product of these, and of a part that reads no running result. Empty if it is not.
std::optional<std::vector<Factor>> factors_of(const Term& term);

// Gives a node with other values in place of running results, or itself if it has none of those.
using Restate = std::function<NodeId(NodeId)>;
// The ratios that, one after another, turn a sum of terms that were made with the `old` values into
// one with the present values. A ratio is NaN if it enlarges them, as they may have underflowed.
std::vector<NodeId> rescaling(PipelineEditor& editor, const std::vector<Factor>& factors,
                              const Restate& old, DType type);

// A term may add a mask's huge value to a score, which then matters only if it is huge too.
struct Drowning {
  // The term with the score at its two limits. It is monotonic between them.
  std::vector<NodeId> terms;
  std::vector<NodeId> guards;  // If these are all finite, the score is within its limits.
};
// For `root`, a form of the term in which that mask is decided.
std::optional<Drowning> drowning_in(const Term& term, NodeId root);

// Where `idle` holds, the term leaves the reduction unchanged, provided that the rest is true too.
struct Vanishing {
  NodeId idle = -1;
  std::vector<NodeId> finite{};  // Guards, and factors, since 0 times infinity is NaN.
  std::vector<NodeId> zero{};    // Once the results are known.
  std::vector<NodeId> beaten{};  // Terms of a `max` or `min` that must not change its result.
};
// `idle` is -1 if the term has no such mask.
Vanishing vanishing_of(const Term& term);

}  // namespace kerntune
