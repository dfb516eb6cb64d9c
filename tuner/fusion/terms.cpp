#include "tuner/fusion/terms.h"

#include <algorithm>
#include <cmath>

namespace kerntune {
namespace {

// Whether a term vanishes is checked when the kernel runs, so this decides only whether skipping is
// worth a try.
constexpr double kLeastMaskSize = 1e3;

}  // namespace

bool Term::reads(NodeId id, const std::set<TensorId>& tensors) const {
  return std::ranges::any_of(editor.pipeline().nodes_under(id),
                             [&](NodeId part) { return tensors.contains(editor[part].tensor); });
}

bool Term::is_at_hand(NodeId id) const {
  return !reads(id, opaque) && editor.pipeline().reductions_under(id).empty();
}

double Term::mask_size(NodeId id) const {
  double size = 0;
  for (const NodeId part : editor.pipeline().nodes_under(id)) {
    if (editor[part].op == Op::literal) size = std::max(size, std::abs(editor[part].real));
  }
  return size >= kLeastMaskSize && is_at_hand(id) ? size : 0;
}

}  // namespace kerntune
