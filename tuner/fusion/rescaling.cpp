#include <algorithm>
#include <cmath>

#include "tuner/fusion/terms.h"

namespace kerntune {
namespace {

// Each squaring of a term would double them.
constexpr size_t kMostFactors = 8;

// How a node depends on running results.
struct Form {
  enum class Kind : uint8_t {
    fixed,    // Not at all.
    row,      // In any way, but it ignores the axis.
    shifted,  // A fixed part plus `shift`.
    scaled,   // A fixed part times the `factors`.
    other,
  };
  Kind kind = Kind::other;
  NodeId shift = -1;
  NodeId addend = -1;
  std::vector<Factor> factors{};
};
using Kind = Form::Kind;

class Factoriser {
 public:
  explicit Factoriser(const Term& term) : term_(term), editor_(term.editor) {}

  std::optional<std::vector<Factor>> run() {
    for (const NodeId id : editor_.pipeline().nodes_under(term_.root)) forms_[id] = form_of(id);
    const Form whole = as_product(term_.root);
    if (whole.kind == Kind::other) return std::nullopt;
    return whole.factors;
  }

 private:
  Kind kind(NodeId id) const { return forms_.at(id).kind; }

  Form as_product(NodeId id) const {
    if (kind(id) == Kind::row) return {.kind = Kind::scaled, .factors = {{Op::mul, id}}};
    if (kind(id) == Kind::fixed) return {Kind::scaled};
    return kind(id) == Kind::scaled ? forms_.at(id) : Form{};
  }

  Form form_of(NodeId id) {
    const Node node = editor_[id];
    const auto any = [&](Kind wanted) {
      return std::ranges::any_of(node.operands, [&](NodeId part) { return kind(part) == wanted; });
    };
    if (term_.opaque.contains(node.tensor) || any(Kind::other)) return {};
    // Out of range, such a load would not follow the result.
    if (term_.running.contains(node.tensor) && editor_.kernel().has_else(node)) return {};
    if (!term_.running.contains(node.tensor) && !any(Kind::row) && !any(Kind::shifted) &&
        !any(Kind::scaled)) {
      return {Kind::fixed};
    }
    if (is_reduction(node.op)) return {};
    if (!term_.varies(id)) return {Kind::row};
    if (!is_float(node.type)) return {};
    switch (node.op) {
      case Op::add:
      case Op::sub: return sum(node.op, node.operands[0], node.operands[1]);
      case Op::mul:
      case Op::div: return product(node.op, node.operands[0], node.operands[1]);
      case Op::where: return choice(node);
      case Op::cast:
        if (bytes_of(node.cast_to) == 2 && !is_weight(forms_.at(node.operands[0]))) return {};
        [[fallthrough]];
      case Op::neg:
      case Op::exp:
      case Op::exp2: return function(node.op, forms_.at(node.operands[0]));
      default: return {};
    }
  }

  // Only a weight may be rounded to 16 bits at another scale.
  bool is_weight(const Form& form) const {
    return std::ranges::any_of(form.factors, [&](const Factor& factor) {
      return factor.addend >= 0 && term_.reads(factor.addend, term_.extremes);
    });
  }

  // With a second running addend, huge stand-ins could cancel and take the fixed part with them.
  Form sum(Op op, NodeId a, NodeId b) {
    const bool is_second = kind(b) == Kind::row;
    const NodeId row = is_second ? b : a;
    if (kind(row) != Kind::row || kind(is_second ? a : b) != Kind::fixed) return {};
    return {Kind::shifted, op == Op::sub && is_second ? editor_.apply(Op::neg, {row}) : row, row};
  }

  Form product(Op op, NodeId a, NodeId b) {
    if (op == Op::mul && kind(b) == Kind::shifted) std::swap(a, b);
    if (kind(a) == Kind::shifted) {
      if (kind(b) != Kind::fixed || term_.varies(b)) return {};
      Form form = forms_.at(a);
      form.shift = editor_.apply(op, {form.shift, b});
      return form;
    }
    Form form = as_product(a);
    Form second = as_product(b);
    if (form.kind == Kind::other || second.kind == Kind::other) return {};
    if (op == Op::div && kind(b) == Kind::scaled) return {};
    if (form.factors.size() + second.factors.size() > kMostFactors) return {};
    for (Factor& factor : second.factors) {
      if (op == Op::div) factor.op = op;
      form.factors.push_back(factor);
    }
    return form;
  }

  Form choice(const Node& node) const {
    if (kind(node.operands[0]) != Kind::fixed) return {};
    for (const int side : {1, 2}) {
      const Node& masked = editor_[node.operands[side]];
      const NodeId kept = node.operands[3 - side];
      if (masked.op != Op::literal) continue;
      if (masked.real == 0) return as_product(kept);
      if (std::isinf(masked.real) && kind(kept) == Kind::shifted) return forms_.at(kept);
    }
    return {};
  }

  Form function(Op op, Form form) {
    if (form.kind == Kind::scaled) return op == Op::neg || op == Op::cast ? form : Form{};
    if (form.kind != Kind::shifted || op == Op::cast) return {};
    if (op != Op::neg) return {.kind = Kind::scaled, .factors = {{op, form.shift, form.addend}}};
    form.shift = editor_.apply(Op::neg, {form.shift});
    return form;
  }

  const Term& term_;
  PipelineEditor& editor_;
  std::map<NodeId, Form> forms_;
};

std::vector<NodeId> ratios_of(PipelineEditor& editor, const Factor& factor, const Restate& old) {
  if (old(factor.value) == factor.value) return {};
  if (factor.op == Op::mul) return {editor.apply(Op::div, {factor.value, old(factor.value)})};
  if (factor.op == Op::div) return {editor.apply(Op::div, {old(factor.value), factor.value})};
  // Subtracting first keeps the change exact where the results are large.
  const NodeId change = editor.apply(Op::sub, {factor.addend, old(factor.addend)});
  const NodeId exponent = editor.copy(factor.value, {{factor.addend, change}});
  // In one step the ratio could underflow, although the sum is so large that the product does not.
  const NodeId half = editor.apply(
      factor.op, {editor.apply(Op::mul, {exponent, editor.real(0.5, editor[exponent].type)})});
  return {half, half};
}

}  // namespace

std::optional<std::vector<Factor>> factors_of(const Term& term) { return Factoriser(term).run(); }

std::vector<NodeId> rescaling(PipelineEditor& editor, const std::vector<Factor>& factors,
                              const Restate& old, DType type) {
  std::vector<NodeId> ratios;
  for (const Factor& factor : factors) {
    for (NodeId ratio : ratios_of(editor, factor, old)) {
      ratio = editor.cast(ratio, type);
      const NodeId shrinks =
          editor.apply(Op::le, {editor.apply(Op::abs, {ratio}), editor.real(1, type)});
      ratios.push_back(editor.apply(Op::where, {shrinks, ratio, editor.real(NAN, type)}));
    }
  }
  return ratios;
}

}  // namespace kerntune
