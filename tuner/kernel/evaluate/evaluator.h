// The evaluator gives a kernel its reference meaning: the values of outputs, and how far a correct
// program may stray from them. Workers check generated code against it. It shares no code with
// lowering or rendering, so that a fault there cannot hide here.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "tuner/kernel/evaluate/conditions.h"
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
  ~Evaluator();

  // What a written tensor holds afterwards, at row-major offsets.
  std::vector<Value> evaluate(TensorId tensor, std::span<const int64_t> offsets);

  // Counts from now on which way one of conditions_of() goes.
  void watch(NodeId condition);
  Tally tally(NodeId condition) const;

  // The work done so far, in units of about one simple operation on one value.
  int64_t work() const;

 private:
  class Interpreter;
  std::unique_ptr<Interpreter> interpreter_;
};

}  // namespace kerntune
