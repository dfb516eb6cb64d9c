// The inputs that candidates are checked and timed on.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <tuple>
#include <vector>

#include "tuner/kernel/evaluate/value.h"
#include "tuner/kernel/kernel.h"

namespace kerntune {

enum class DataSet : uint8_t {
  exact,   // Small non-zero multiples of a power of two, whose sums round nowhere.
  random,  // Uniform over the tensor's range. Timing uses these.
  // A kernel may have further ones, numbered on from here. See test_plan.h.
};
inline constexpr std::array kUsualDataSets{DataSet::exact, DataSet::random};

// A tensor's contents in a compact form: a cycle of elements repeats from start to end, except
// that the first and last elements are extremes, which a `max` or `min` must not miss.
struct TestData {
  DType type = DType::f32;
  int64_t elements = 0;
  std::vector<std::byte> cycle;
  std::vector<std::byte> ends;

  // Writes the whole tensor, at about the speed of memory.
  void fill(std::byte* tensor) const;
  void read(std::span<const int64_t> offsets, std::span<Value> values) const;

  bool operator==(const TestData&) const = default;
  auto fields() { return std::tie(type, elements, cycle, ends); }
};

// One data set, by argument. That of an `out` tensor is empty.
using Inputs = std::vector<TestData>;

// For one of kUsualDataSets. The same for the same arguments. Values stay within the tensor's
// range().
TestData make_test_data(const Kernel& kernel, TensorId tensor, DataSet set);
Inputs make_inputs(const Kernel& kernel, DataSet set);

// `data` with each number replaced by what `change` gives for it, or the nearest that the type
// holds.
TestData changed(TestData data, const std::function<double(double)>& change);

}  // namespace kerntune
