#pragma once

#include <vector>

#include "tuner/pipeline/pipeline_editor.h"

namespace kerntune {

struct Conjunct {
  NodeId condition;
  bool truth;
};

// The parts of a chain of `and`, which all hold if the whole does.
std::vector<Conjunct> conjuncts_of(const PipelineEditor& editor, Conjunct whole);

// A reduction's term that is its identity unless each condition gives its `truth`.
struct MaskedTerm {
  std::vector<Conjunct> tests;
  NodeId value;
};

MaskedTerm unmask(const PipelineEditor& editor, const Node& reduction);

// The value under all of its tests but one.
NodeId masked_without(PipelineEditor& editor, const Node& reduction, const MaskedTerm& term,
                      size_t left_out);

}  // namespace kerntune
