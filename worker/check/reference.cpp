#include "worker/check/reference.h"

#include <fmt/format.h>

#include <algorithm>

#include "worker/check/samples.h"

namespace kerntune {
namespace {

constexpr int64_t kMostSamples = 16'384;  // Of each output.

std::string_view described(DataSet set) {
  return set == DataSet::exact    ? "the exact test data"
         : set == DataSet::random ? "the random test data"
                                  : "the test data for its conditions";
}

}  // namespace

Reference::Reference(const Kernel& kernel, DataSet set, Inputs inputs,
                     std::function<void()> checkpoint, const Arithmetic& arithmetic)
    : kernel_(kernel),
      set_(set),
      inputs_(std::move(inputs)),
      evaluator_(
          kernel,
          [this](TensorId tensor, auto offsets, auto values) {
            inputs_[tensor].read(offsets, values);
          },
          std::move(checkpoint), arithmetic),
      samples_(inputs_.size()),
      expected_(inputs_.size()) {}

void Reference::sample(int64_t work, int64_t fewest) {
  std::vector<TensorId> outputs;
  for (TensorId tensor = 0; tensor < std::ssize(inputs_); ++tensor) {
    if (kernel_.tensors[tensor].role != TensorRole::in) outputs.push_back(tensor);
  }
  for (const TensorId tensor : outputs) sample_output(tensor, work / std::ssize(outputs), fewest);
}

void Reference::sample_output(TensorId tensor, int64_t work, int64_t fewest) {
  std::vector<int64_t> offsets =
      choose_samples(kernel_.tensors[tensor], kMostSamples, 2 * tensor + static_cast<int>(set_));
  const int64_t start = evaluator_.work();
  int64_t done = 0;
  while (done < std::ssize(offsets) && (done == 0 || evaluator_.work() - start < work)) {
    const int64_t count = std::min(std::max(fewest, done / 8), std::ssize(offsets) - done);
    for (const Value& value :
         evaluator_.evaluate(tensor, std::span(offsets).subspan(done, count))) {
      expected_[tensor].emplace(offsets[done++], value);
    }
  }
  offsets.resize(done);
  samples_[tensor] = std::move(offsets);
}

std::optional<std::string> Reference::find_mismatch(TensorId tensor, const Observed& observed) {
  const Tensor& declared = kernel_.tensors[tensor];
  const DType type = declared.type;
  for (size_t i = 0; i < observed.offsets.size(); ++i) {
    const int64_t offset = observed.offsets[i];
    auto expected = expected_[tensor].find(offset);
    if (expected == expected_[tensor].end()) {
      const Value value = evaluator_.evaluate(tensor, {&offset, 1}).front();
      expected = expected_[tensor].emplace(offset, value).first;
    }
    const std::byte* element = &observed.elements[i * bytes_of(type)];
    if (admits(expected->second, type, element)) continue;
    const DType shown = type == DType::boolean ? DType::u8 : type;
    return fmt::format("{} is {} but should be {}, on {}", element_name(declared, offset),
                       describe(decode(shown, element), shown), describe(expected->second, shown),
                       described(set_));
  }
  return std::nullopt;
}

std::string element_name(const Tensor& tensor, int64_t offset) {
  std::vector<int64_t> indices(tensor.shape.size());
  for (size_t dimension = indices.size(); dimension-- > 0;) {
    indices[dimension] = offset % tensor.shape[dimension];
    offset /= tensor.shape[dimension];
  }
  return fmt::format("{}[{}]", tensor.name, fmt::join(indices, ", "));
}

}  // namespace kerntune
