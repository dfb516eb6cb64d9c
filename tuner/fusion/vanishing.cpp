#include <algorithm>
#include <cmath>

#include "tuner/fusion/terms.h"

namespace kerntune {
namespace {

constexpr size_t kMostMasks = 16;

class MaskAnalysis {
 public:
  explicit MaskAnalysis(const Term& term) : term_(term), editor_(term.editor) {}

  Vanishing run() {
    Vanishing all;
    for (const NodeId mask : masks()) {
      for (const bool truth : {false, true}) {
        Vanishing more = all;
        const NodeId decided = assuming(mask, truth);
        if (!vanishes(decided, more) && !drowns(decided, more)) continue;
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

  // Whether its first operand is a condition that chooses between two values.
  bool tests(const Node& node) const {
    return node.op == Op::where ||
           (node.op == Op::cast && editor_[node.operands[0]].type == DType::boolean);
  }

  // Conditions that read a tensor along the axis cannot be known for a whole block.
  std::set<NodeId> masks() const {
    std::set<NodeId> found;
    for (const NodeId id : editor_.pipeline().nodes_under(term_.root)) {
      if (!tests(editor_[id]) || found.size() == kMostMasks) continue;
      const NodeId condition = editor_[id].operands[0];
      const auto orders_indices = [&](const Node& node) {
        return node.op >= Op::eq && node.op <= Op::ge && !is_float(editor_[node.operands[0]].type);
      };
      if (term_.is_fixed(condition) && has(condition, orders_indices) &&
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
      const bool is_decided = tests(node) && node.operands[0] == mask;
      for (NodeId& operand : node.operands) operand = copies.at(operand);
      if (is_decided && node.op == Op::where) {
        copies[id] = node.operands[truth ? 1 : 2];
      } else if (is_decided && is_float(node.type)) {
        copies[id] = editor_.real(truth ? 1 : 0, node.type);
      } else {
        copies[id] = folded(std::move(node));
      }
    }
    return copies.at(term_.root);
  }

  // So that `1e9 * (1 - mask)` shows whether it is huge.
  NodeId folded(Node node) {
    const auto is_literal = [&](NodeId id) { return editor_[id].op == Op::literal; };
    if ((node.op != Op::sub && node.op != Op::mul) || !is_float(node.type) ||
        !std::ranges::all_of(node.operands, is_literal)) {
      return editor_.add(std::move(node));
    }
    const double a = editor_[node.operands[0]].real;
    const double b = editor_[node.operands[1]].real;
    const double result = node.op == Op::sub ? a - b : a * b;
    return editor_.real(node.type == DType::f32 ? static_cast<float>(result) : result, node.type);
  }

  static void add(std::vector<NodeId>& list, NodeId id) {
    if (std::ranges::count(list, id) == 0) list.push_back(id);
  }

  bool drowns(NodeId id, Vanishing& needs) const {
    const std::optional<Drowning> drowning = drowning_in(term_, id);
    const auto holds = [&](NodeId term) { return vanishes(term, needs); };
    if (!drowning || !std::ranges::all_of(drowning->terms, holds)) return false;
    for (const NodeId guard : drowning->guards) add(needs.finite, guard);
    return true;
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
    if (term_.varies(id) || term_.mask_size(id) == 0) return false;
    add(needs.beaten, id);
    return true;
  }

  bool is_zero(NodeId id, Vanishing& needs) const {
    const Node& node = editor_[id];
    const auto is_exponential = [](const Node& part) {
      return part.op == Op::exp || part.op == Op::exp2;
    };
    if (!term_.varies(id) && term_.is_at_hand(id)) {
      Vanishing unused;
      const bool should_be = (term_.mask_size(id) > 0 && has(id, is_exponential)) ||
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
      const bool is_checkable =
          term_.varies(factor) ? term_.is_fixed(factor) : term_.is_at_hand(factor);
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
