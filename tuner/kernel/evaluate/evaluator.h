// The evaluator gives a kernel its reference meaning: the values of outputs, and how far a correct
// program may stray from them. Workers check generated code against it. It shares no code with
// lowering or rendering, so that a fault there cannot hide here.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "tuner/kernel/evaluate/conditions.h"
#include "tuner/kernel/evaluate/scope.h"
#include "tuner/kernel/evaluate/value.h"
#include "tuner/kernel/kernel.h"

namespace kerntune {

// Gives what an `in` or `inout` tensor holds before the kernel runs, at row-major offsets.
using InputReader =
    std::function<void(TensorId, std::span<const int64_t> offsets, std::span<Value> values)>;

// Computes chosen elements of a kernel's results, and only what they depend on. Costly
// intermediate values are remembered between calls. Not thread-safe.
class Evaluator {
 public:
  // `kernel` must outlive the evaluator. `checkpoint`, if given, is called every few microseconds
  // and may throw to abandon an evaluation. The bounds allow for `arithmetic`.
  Evaluator(const Kernel& kernel, InputReader inputs, std::function<void()> checkpoint = {},
            const Arithmetic& arithmetic = {});

  // What a written tensor holds afterwards, at row-major offsets.
  std::vector<Value> evaluate(TensorId tensor, std::span<const int64_t> offsets);

  // Counts from now on which way one of conditions_of() goes.
  void watch(NodeId condition) { tallies_[condition].emplace(); }
  Tally tally(NodeId condition) const { return tallies_[condition].value_or(Tally{}); }

  // The work done so far, in units of about one simple operation on one value.
  int64_t work() const { return work_; }

 private:
  // Runs a scope whose axes are bound.
  const Column& run(Scope& scope);
  // At most a block of a statement's elements, as stored.
  void compute(Scope& statement, std::span<const int64_t> offsets, std::span<Value> values);
  void recall(Scope& statement, std::span<const int64_t> offsets, std::span<Value> values);
  void read(const Step& step, std::span<const int64_t> offsets, std::span<Value> values);
  void load(Step& step);
  void widen_weights(Step& step) const;
  Value reduce(const Step& step, size_t lane);

  const Kernel& kernel_;
  Arithmetic arithmetic_;
  EvaluationPlan plan_;
  bool identifies_;
  std::vector<bool> is_weight_;                // By node.
  std::vector<std::optional<Tally>> tallies_;  // By node.
  InputReader inputs_;
  std::function<void()> checkpoint_;
  int64_t work_ = 0;
};

}  // namespace kerntune
