#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tuner/kernel/evaluate/evaluator.h"
#include "worker/check/output_scan.h"
#include "worker/check/test_data.h"

namespace kerntune {

// What a kernel must give on one data set. It outlives runners, so a crash repeats no evaluation.
// Not thread-safe.
class Reference {
 public:
  // Of all outputs together: about a tenth of a second.
  static constexpr int64_t kWork = 40'000'000;

  // `kernel` must outlive the reference. `checkpoint` and `arithmetic` are as for Evaluator.
  Reference(const Kernel& kernel, DataSet set, Inputs inputs, std::function<void()> checkpoint,
            const Arithmetic& arithmetic = {});
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;

  // Evaluates as many samples of each output as the work allows, and `fewest` whatever they cost.
  // Less work takes the first of the same samples.
  void sample(int64_t work = kWork, int64_t fewest = 16);
  Evaluator& evaluator() { return evaluator_; }

  // By argument: the offsets to observe. Empty for an `in` tensor.
  const std::vector<std::vector<int64_t>>& samples() const { return samples_; }

  // Describes the first wrong element, if any. Those that are not samples are evaluated now.
  std::optional<std::string> find_mismatch(TensorId tensor, const Observed& observed);

 private:
  void sample_output(TensorId tensor, int64_t work, int64_t fewest);

  const Kernel& kernel_;
  DataSet set_;
  Inputs inputs_;
  Evaluator evaluator_;
  std::vector<std::vector<int64_t>> samples_;
  std::vector<std::unordered_map<int64_t, Value>> expected_;
};

// "Y[3, 17]".
std::string element_name(const Tensor& tensor, int64_t offset);

}  // namespace kerntune
