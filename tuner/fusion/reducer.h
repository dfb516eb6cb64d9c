// The online reductions of a group, seen as one reducer with several values.
#pragma once

#include "tuner/fusion/regions.h"
#include "tuner/fusion/terms.h"

namespace kerntune {

struct ReducerValue {
  int index;
  Stage stage;  // As it was written, but placed.
  Op op;
  DType type;
  std::vector<Factor> factors{};  // What it must be rescaled by as other values change.
  Vanishing vanishing{};
  bool is_running = false;  // Whether terms read it, and so need a stand-in for it.
  int depth = 0;            // The longest chain of other values that it waits for.

  bool is_extreme() const { return op == Op::max || op == Op::min; }
};

// In the order of their stages. Either all have a mask or none. Throws FusionFault if a term
// depends on the others' results in a way that cannot be made good later.
std::vector<ReducerValue> reducer_of(PipelineEditor& editor, const Fusion& fusion,
                                     const Regions& regions);

}  // namespace kerntune
