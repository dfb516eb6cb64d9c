#include "tuner/kernel/evaluate/evaluator.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tuner/kernel/evaluate/reduction.h"
#include "tuner/kernel/vocabulary.h"
#include "tuner/kernel/weights.h"

namespace kerntune {
namespace {

// Points evaluated at once: enough to spread the cost of interpreting, few enough to stay in cache.
constexpr int64_t kBlock = 256;
constexpr int kStepOverhead = 12;
constexpr size_t kMemoEntries = 4 << 20;

// Stand in for the offset of a load that reads nothing.
constexpr int64_t kOutside = -1;
constexpr int64_t kUnsure = -2;

// Sets the axes to `count` consecutive row-major points, starting at `first`.
void bind_run(const std::vector<Scope::Binding>& axes, int64_t first, int64_t count) {
  int64_t stride = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); stride *= axis->extent, ++axis) {
    if (axis->values == nullptr) continue;
    const int64_t extent = axis->extent;
    int64_t index = first / stride % extent;
    int64_t left = stride - first % stride;
    axis->values->resize(left >= count || extent == 1 ? 1 : count);
    for (Value& value : *axis->values) {
      value.integer = index;
      if (--left > 0) continue;
      left = stride;
      if (++index == extent) index = 0;
    }
  }
}

// Sets the axes to any row-major points.
void bind_points(const std::vector<Scope::Binding>& axes, std::span<const int64_t> points) {
  const auto breaks_run = [](int64_t a, int64_t b) { return b != a + 1; };
  if (std::ranges::adjacent_find(points, breaks_run) == points.end()) {
    return bind_run(axes, points.front(), std::ssize(points));
  }
  int64_t stride = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); stride *= axis->extent, ++axis) {
    if (axis->values == nullptr) continue;
    axis->values->resize(points.size());
    for (size_t lane = 0; lane < points.size(); ++lane) {
      (*axis->values)[lane].integer = points[lane] / stride % axis->extent;
    }
  }
}

int64_t advance(int64_t offset, const Value& index, int64_t extent) {
  if (offset == kUnsure || !index.exact()) return kUnsure;
  if (offset == kOutside || index.integer < 0 || index.integer >= extent) return kOutside;
  return offset * extent + index.integer;
}

// The offsets that a load reads. Returns whether all are real ones.
bool locate(const std::vector<int64_t>& shape, std::span<const Column* const> indices,
            std::span<int64_t> offsets) {
  // Leading indices are often the same for the whole block.
  size_t dimension = 0;
  int64_t base = 0;
  for (; dimension < shape.size() && indices[dimension]->size() == 1; ++dimension) {
    base = advance(base, indices[dimension]->front(), shape[dimension]);
  }
  std::ranges::fill(offsets, base);
  int64_t signs = base;
  for (; dimension < shape.size(); ++dimension) {
    const Value* index = indices[dimension]->data();
    const size_t step = indices[dimension]->size() > 1 ? 1 : 0;
    const int64_t extent = shape[dimension];
    for (int64_t& offset : offsets) {
      offset = advance(offset, *index, extent);
      signs |= offset;
      index += step;
    }
  }
  return signs >= 0;
}

// Widens the bound of each f32 that may be subnormal, so that it takes in zero.
void allow_flush(Column& values) {
  for (Value& value : values) {
    const double magnitude = std::abs(value.real);
    if (magnitude - value.error < format_of(DType::f32).smallest_normal) {
      value.error = std::max(value.error, magnitude);
    }
  }
}

// A weight may be rounded to `type` at another scale, and so in either direction. A weight that is
// subnormal here need not be there.
void allow_rounding(Value& weight, DType type) {
  if (!std::isfinite(weight.real) || weight.unknown()) return;
  const FloatFormat format = format_of(type);
  weight.error +=
      format.epsilon * std::max(std::abs(weight.real) + weight.error, format.smallest_normal);
}

// An exponent may be taken in several steps, which each round, and each cost an exponential.
void allow_rescaling(Column& weights, const Column& exponents, DType type, double function_ulps) {
  for (size_t lane = 0; lane < weights.size(); ++lane) {
    Value& weight = weights[lane];
    const double ulps = 2 * (std::abs(lane_of(exponents, lane).real) + function_ulps);
    if (weight.real > 0 && std::isfinite(weight.real))
      weight.error += ulps * format_of(type).epsilon * weight.real;
  }
}

// They cost time, and pay only where a value can meet itself again: `x == max(x)`, `x - max(x)`.
bool needs_identities(const Kernel& kernel) {
  return std::ranges::any_of(kernel.nodes, [&](const Node& node) {
    return (is_comparison(node.op) || node.op == Op::max || node.op == Op::min) &&
           is_float(kernel.nodes[node.operands[0]].type);
  });
}

void remember(Scope& scope, int64_t key, const Value& value) {
  if (scope.memo.size() >= kMemoEntries) scope.memo.clear();
  scope.memo.emplace(key, value);
}

}  // namespace

Evaluator::Evaluator(const Kernel& kernel, InputReader inputs, std::function<void()> checkpoint,
                     const Arithmetic& arithmetic)
    : kernel_(kernel),
      arithmetic_(arithmetic),
      plan_(kernel),
      identifies_(needs_identities(kernel)),
      is_weight_(find_weights(kernel)),
      tallies_(kernel.nodes.size()),
      inputs_(std::move(inputs)),
      checkpoint_(std::move(checkpoint)) {}

std::vector<Value> Evaluator::evaluate(TensorId tensor, std::span<const int64_t> offsets) {
  std::vector<Value> values(offsets.size());
  for (size_t first = 0; first < offsets.size(); first += kBlock) {
    const size_t count = std::min<size_t>(kBlock, offsets.size() - first);
    compute(plan_.definition_of(tensor), offsets.subspan(first, count),
            std::span(values).subspan(first, count));
  }
  return values;
}

const Column& Evaluator::run(Scope& scope) {
  if (checkpoint_) checkpoint_();
  for (Step& step : scope.steps) {
    const Op op = step.node->op;
    if (op == Op::load) {
      load(step);
    } else if (is_reduction(op)) {
      step.values.resize(lanes_of(step.operands));
      for (size_t lane = 0; lane < step.values.size(); ++lane) {
        step.values[lane] = reduce(step, lane);
      }
    } else if (op != Op::literal && op != Op::axis) {
      apply(kernel_, *step.node, step.operands, arithmetic_, step.values);
      if (is_weight_[step.node - kernel_.nodes.data()]) widen_weights(step);
      if (identifies_ && is_float(step.node->type))
        identify(*step.node, step.operands, step.values);
    }
    if (std::optional<Tally>& tally = tallies_[step.node - kernel_.nodes.data()]) {
      count_outcomes(kernel_, *step.node, step.operands, step.values, *tally);
    }
    if (arithmetic_.flushes_subnormals && step.node->type == DType::f32) allow_flush(step.values);
    work_ += kStepOverhead + step.cost * std::ssize(step.values);
  }
  return scope.steps.back().values;
}

void Evaluator::widen_weights(Step& step) const {
  const Node& node = *step.node;
  if (node.op == Op::exp || node.op == Op::exp2) {
    allow_rescaling(step.values, *step.operands[0], node.type, arithmetic_.function_ulps);
  } else if (node.op == Op::cast) {
    for (Value& weight : step.values) allow_rounding(weight, node.cast_to);
  }
}

void Evaluator::compute(Scope& statement, std::span<const int64_t> offsets,
                        std::span<Value> values) {
  bind_points(statement.own_axes, offsets);
  const Column& results = run(statement);
  const DType type = statement.steps.back().node->type;
  const DType stored_as = kernel_.tensors[statement.target].type;
  for (size_t lane = 0; lane < values.size(); ++lane) {
    Value& value = values[lane] = convert(lane_of(results, lane), type, stored_as);
    if (stored_as != type && is_float(stored_as) &&
        is_weight_[statement.steps.back().node - kernel_.nodes.data()]) {
      allow_rounding(value, stored_as);
    }
    // However it was rounded, a stored element is the same each time that it is read.
    if (identifies_ && is_float(stored_as) && !value.exact() && value.identity == 0) {
      value.identity = identity_of(~statement.target, offsets[lane]);
    }
  }
}

void Evaluator::recall(Scope& statement, std::span<const int64_t> offsets,
                       std::span<Value> values) {
  std::vector<size_t> lanes;
  std::vector<int64_t> missing;
  for (size_t lane = 0; lane < offsets.size(); ++lane) {
    if (const auto known = statement.memo.find(offsets[lane]); known != statement.memo.end()) {
      values[lane] = known->second;
    } else {
      lanes.push_back(lane);
      missing.push_back(offsets[lane]);
    }
  }
  work_ += 8 * std::ssize(offsets) + 64 * std::ssize(missing);
  if (missing.empty()) return;
  std::ranges::sort(missing);
  missing.erase(std::unique(missing.begin(), missing.end()), missing.end());
  std::vector<Value> computed(missing.size());
  compute(statement, missing, computed);
  for (size_t i = 0; i < missing.size(); ++i) remember(statement, missing[i], computed[i]);
  for (const size_t lane : lanes) {
    values[lane] = computed[std::ranges::lower_bound(missing, offsets[lane]) - missing.begin()];
  }
}

void Evaluator::read(const Step& step, std::span<const int64_t> offsets, std::span<Value> values) {
  if (step.inner == nullptr) return inputs_(step.node->tensor, offsets, values);
  if (step.inner->remembers) return recall(*step.inner, offsets, values);
  compute(*step.inner, offsets, values);
}

void Evaluator::load(Step& step) {
  std::array<int64_t, kBlock> storage;
  const std::span offsets = std::span(storage).first(lanes_of(step.operands));
  Column& values = step.values;
  values.resize(offsets.size());
  if (locate(kernel_.tensors[step.node->tensor].shape, step.operands, offsets)) {
    return read(step, offsets, values);
  }
  // Read the lanes that are inside to the front, then spread them out from the back.
  std::vector<int64_t> inside;
  inside.reserve(offsets.size());
  std::ranges::copy_if(offsets, std::back_inserter(inside), [](int64_t at) { return at >= 0; });
  size_t count = inside.size();
  if (count > 0) read(step, inside, std::span(values).first(count));
  const bool has_else = kernel_.has_else(*step.node);
  for (size_t lane = offsets.size(); lane-- > 0;) {
    if (offsets[lane] >= 0) {
      values[lane] = values[--count];
    } else if (offsets[lane] == kOutside && has_else) {
      values[lane] = lane_of(*step.operands.back(), lane);
    } else {
      values[lane] = {.error = Value::kUnknown};
    }
  }
}

Value Evaluator::reduce(const Step& step, size_t lane) {
  Scope& body = *step.inner;
  int64_t key = 0;
  for (size_t i = 0; i < body.outer_axes.size(); ++i) {
    const Value& index = lane_of(*step.operands[i], lane);
    body.outer_axes[i].values->assign(1, index);
    if (body.remembers) key = key * body.outer_axes[i].extent + index.integer;
  }
  if (const auto known = body.memo.find(key); known != body.memo.end()) return known->second;

  int64_t terms = 1;
  for (const Scope::Binding& axis : body.own_axes) terms *= axis.extent;
  Arithmetic arithmetic = body.multiplies ? arithmetic_ : Arithmetic{};
  // A convolution's taps may belong to the sums around this one.
  const auto taps = [](const auto& axes) {
    return std::ranges::count(axes, 3, &Scope::Binding::extent);
  };
  arithmetic.winograd &= taps(body.own_axes) + taps(body.outer_axes) >= 2;
  Reduction reduction(step.node->op, step.node->type, arithmetic);
  for (int64_t first = 0; first < terms; first += kBlock) {
    const int64_t count = std::min(kBlock, terms - first);
    bind_run(body.own_axes, first, count);
    const Column& values = run(body);
    if (std::ssize(values) == count) {
      reduction.add(values);
    } else {
      reduction.add(Column(count, values.front()));
    }
    work_ += 2 * count;
  }
  const Value result = reduction.result();
  if (body.remembers) remember(body, key, result);
  return result;
}

}  // namespace kerntune
