// Runs generated code on given numbers and reads its outputs back, with no evaluator in between.
#pragma once

#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "tests/catch.h"
#include "tests/fake_cuda/fake_cuda.h"
#include "tests/support/devices.h"
#include "tuner/tunable/formula.h"
#include "worker/device/backend.h"
#include "worker/device/library_cache.h"

namespace kerntune::testing {

using Numbers = std::vector<double>;
// By tensor. An input repeats its numbers for as long as it is.
using Tensors = std::map<std::string, Numbers>;

class Dialect {
 public:
  // "gcc", "clang", "opencl" or "cuda".
  explicit Dialect(const std::string& name)
      : compiler_("KERNTUNE_CC", name == "clang" ? "clang" : "gcc"),
        device_(find_device(name == "gcc" || name == "clang" ? "cpu" : name)) {}

  const Target& target() const { return device_.target; }

  // The schedule is positional.
  Tensors run(const Kernel& kernel, const std::string& schedule, const Tensors& inputs) {
    INFO(named_schedule(kernel, schedule));
    const DeviceChoice choice{target().kind, device_.index, device_.identity, target().flags,
                              target().limits};
    const Built built =
        libraries_.build(kernel, target(), choice, generate(kernel, target(), schedule),
                         Seconds(60), Instant::max(), {});
    if (const auto* failure = std::get_if<Measurement>(&built)) FAIL(failure->message);

    Inputs data(kernel.argument_count());
    std::vector<std::vector<int64_t>> samples(data.size());
    for (size_t i = 0; i < data.size(); ++i) {
      const Tensor& tensor = kernel.tensors[i];
      if (tensor.role == TensorRole::in) {
        data[i] = repeating(kernel, static_cast<TensorId>(i), inputs.at(tensor.name));
      } else {
        samples[i].resize(tensor.elements());
        std::iota(samples[i].begin(), samples[i].end(), 0);
      }
    }
    RunnerProcess runner({choice});
    runner::Load load;
    for (size_t i = 0; i < data.size(); ++i) {
      const Tensor& tensor = kernel.tensors[i];
      load.arguments.push_back({tensor.role, tensor.type, tensor.bytes(), {data[i], data[i]}});
    }
    runner.load(kernel, load, {});
    const runner::Checked checked = runner.check(
        std::get<SharedLibrary>(built), {.limits = {300, INFINITY}, .samples = samples}, {});

    Tensors outputs;
    for (size_t i = 0; i < data.size(); ++i) {
      const Tensor& tensor = kernel.tensors[i];
      for (size_t at = 0; at < samples[i].size(); ++at) {
        const Value value =
            decode(tensor.type, &checked.findings[i].observed.elements[at * bytes_of(tensor.type)]);
        outputs[tensor.name].push_back(is_float(tensor.type) ? value.real : value.integer);
      }
    }
    return outputs;
  }

 private:
  static TestData repeating(const Kernel& kernel, TensorId id, const Numbers& numbers) {
    // The numbers come for the cycle, and then for the first and the last element.
    TestData data = make_test_data(kernel, id, DataSet::exact);
    const size_t length = data.cycle.size() / bytes_of(data.type);
    size_t next = 0;
    return changed(std::move(data), [&](double) {
      const size_t at = next++;
      return numbers[(at < length ? at : at == length ? 0 : length - 1) % numbers.size()];
    });
  }

  WorkerEnvironment environment_;
  PoclEnvironment pocl_;
  FakeCuda cuda_;
  ScopedVariable compiler_;
  LocalDevice device_;
  LibraryCache libraries_;
};

}  // namespace kerntune::testing
