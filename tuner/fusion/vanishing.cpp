#include <algorithm>
#include <cmath>

#include "tuner/fusion/terms.h"

namespace kerntune {
namespace {

// A mask's value is meant to vanish if it has a number this large. Whether it does is checked when
// the kernel runs, so this decides only whether skipping is worth a try.
constexpr double kLeastMaskValue = 1e3;
constexpr size_t kMostMasks = 16;

class MaskAnalysis {
 public:
  explicit MaskAnalysis(const Term& term) : term_(term), editor_(term.editor) {}

  Vanishing run() {
    Vanishing all;
    for (const NodeId mask : masks()) {
      for (const bool truth : {false, true}) {
        Vanishing more = all;
        if (!vanishes(assuming(mask, truth), more)) continue;
        const NodeId idle = truth ? mask : editor_.apply(Op::logical_not, {mask});
        more.idle = all.idle < 0 ? idle : editor_.apply(Op::logical_or, {all.idle, idle});
        all = std::move(more);
      }
    }
    return all;
  }

 private:
  template <typename Test>
  bool has(NodeId root, Test test) const {
    return std::ranges::any_of(editor_.pipeline().nodes_under(root),
                               [&](NodeId id) { return test(editor_[id]); });
  }

  // Whether it can be computed cheaply in a block that is skipped.
  bool is_at_hand(NodeId id) const {
    return !term_.reads(id, term_.opaque) &&
           !has(id, [](const Node& node) { return is_reduction(node.op); });
  }
  bool is_fixed(NodeId id) const { return is_at_hand(id) && !term_.reads(id, term_.running); }

  bool is_mask_value(NodeId id) const {
    return is_at_hand(id) && has(id, [](const Node& node) {
             return node.op == Op::literal && std::abs(node.real) >= kLeastMaskValue;
           });
  }

  // Conditions that read a tensor along the axis cannot be known for a whole block.
  std::set<NodeId> masks() const {
    std::set<NodeId> found;
    for (const NodeId id : editor_.pipeline().nodes_under(term_.root)) {
      if (editor_[id].op != Op::where || found.size() == kMostMasks) continue;
      const NodeId condition = editor_[id].operands[0];
      const auto orders_indices = [&](const Node& node) {
        return node.op >= Op::eq && node.op <= Op::ge && !is_float(editor_[node.operands[0]].type);
      };
      if (is_fixed(condition) && has(condition, orders_indices) &&
          std::ranges::includes(editor_.free_axes(term_.root), editor_.free_axes(condition))) {
        found.insert(condition);
      }
    }
    return found;
  }

  NodeId assuming(NodeId mask, bool truth) {
    std::map<NodeId, NodeId> copies;
    for (const NodeId id : editor_.pipeline().nodes_under(term_.root)) {
      Node node = editor_[id];
      const bool is_decided = node.op == Op::where && node.operands[0] == mask;
      for (NodeId& operand : node.operands) operand = copies.at(operand);
      copies[id] = is_decided ? node.operands[truth ? 1 : 2] : editor_.add(std::move(node));
    }
    return copies.at(term_.root);
  }

  static void add(std::vector<NodeId>& list, NodeId id) {
    if (std::ranges::count(list, id) == 0) list.push_back(id);
  }

  // It changes `needs` only if it succeeds.
  bool vanishes(NodeId id, Vanishing& needs) const {
    const Node& node = editor_[id];
    if (node.op == Op::literal && is_identity(node, term_.reduction)) return true;
    if (node.op == Op::where) {
      Vanishing both = needs;
      if (!vanishes(node.operands[1], both) || !vanishes(node.operands[2], both)) return false;
      needs = std::move(both);
      return true;
    }
    if (!is_float(node.type) || term_.reduction == Op::prod) return false;
    if (term_.reduction == Op::sum) return is_zero(id, needs);
    if (term_.varies(id) || !is_mask_value(id)) return false;
    add(needs.beaten, id);
    return true;
  }

  bool is_zero(NodeId id, Vanishing& needs) const {
    const Node& node = editor_[id];
    const auto is_exponential = [](const Node& part) {
      return part.op == Op::exp || part.op == Op::exp2;
    };
    if (!term_.varies(id) && is_at_hand(id)) {
      Vanishing unused;
      const bool should_be = (is_mask_value(id) && has(id, is_exponential)) ||
                             (node.op == Op::div && vanishes(node.operands[0], unused));
      if (should_be) {
        add(needs.zero, id);
        return true;
      }
    }
    if (node.op == Op::cast || node.op == Op::neg) return vanishes(node.operands[0], needs);
    if (node.op != Op::mul) return false;
    for (const int side : {0, 1}) {
      const NodeId factor = node.operands[1 - side];
      const bool is_checkable = term_.varies(factor) ? is_fixed(factor) : is_at_hand(factor);
      if (!is_checkable || !vanishes(node.operands[side], needs)) continue;
      add(needs.finite, factor);
      return true;
    }
    return false;
  }

  const Term& term_;
  PipelineEditor& editor_;
};

}  // namespace

Vanishing vanishing_of(const Term& term) { return MaskAnalysis(term).run(); }

}  // namespace kerntune
