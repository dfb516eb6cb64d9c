#include "worker/check/test_data.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tuner/base/random.h"

namespace kerntune {
namespace {

// A prime far from any power of two, so that no likely error in an index is a multiple of it.
constexpr int64_t kCycleLength = 100'003;

// The values of a tensor's range that its type holds.
class Domain {
 public:
  explicit Domain(const Tensor& tensor) : type_(tensor.type) {
    const ValueRange range =
        tensor.range.value_or(is_float(type_) ? ValueRange{-1, 1} : ValueRange{0, 7});
    if (is_float(type_)) {
      const double largest = format_of(type_).largest;
      low_ = nearest_inward(std::clamp(range.low, -largest, largest), 1);
      high_ = nearest_inward(std::clamp(range.high, -largest, largest), -1);
    } else {
      const Interval limits = type_ == DType::boolean ? range_of(DType::u8) : range_of(type_);
      // The largest double that an i64 holds.
      const double largest = std::min(static_cast<double>(limits.high), 0x1p63 - 1024);
      low_ = std::clamp(std::ceil(range.low), static_cast<double>(limits.low), largest);
      high_ = std::clamp(std::floor(range.high), static_cast<double>(limits.low), largest);
    }
    high_ = std::max(low_, high_);
  }

  double low() const { return low_; }
  double high() const { return high_; }

  Value at(double number) const {
    if (is_float(type_)) return Value::of_real(std::clamp(round_to(type_, number), low_, high_));
    return Value::of_integer(static_cast<int64_t>(std::clamp(number, low_, high_)));
  }

  Value draw(Random& random) const {
    if (is_float(type_)) {
      const double share = random.uniform();
      return at(low_ * (1 - share) + high_ * share);
    }
    // Any non-zero byte is true, but half of a mask should still be false.
    if (type_ == DType::boolean && low_ == 0 && random.chance(0.5)) return {};
    const auto low = static_cast<uint64_t>(at(low_).integer);
    const uint64_t count = at(high_).integer - low + 1;
    return Value::of_integer(static_cast<int64_t>(low + random.next() % count));
  }

 private:
  double nearest_inward(double end, int direction) const {
    const double nearest = round_to(type_, end);
    if ((nearest - end) * direction >= 0) return nearest;
    const FloatFormat format = format_of(type_);
    const double step = std::max(std::abs(nearest), format.smallest_normal) * format.epsilon;
    return round_to(type_, nearest + direction * step);
  }

  DType type_;
  double low_ = 0;
  double high_ = 0;
};

// The values of the exact data set.
struct Palette {
  double common = 0;
  double rare = 0;
  double lowest = 0;
  double highest = 0;
};

Palette palette_of(const Domain& domain, bool integral) {
  // The coarsest grid with a few points in the range.
  double step = 1;
  const double width = domain.high() - domain.low();
  if (!integral && width > 0 && width < 8) step = std::exp2(std::floor(std::log2(width / 6)));
  double low = std::ceil(domain.low() / step);
  double high = std::floor(domain.high() / step);
  if (low == 0 && high > 0) low = 1;
  if (high == 0 && low < 0) high = -1;
  Palette units{low, high, low, high};
  if (low <= -2 && high >= 3) {
    // -1 and 2 are equal modulo 3, and so are their products. Dropped terms therefore cannot
    // cancel unless their number is a multiple of 3, which no vector's width is.
    units = {-1, 2, std::max(low, -4.0), std::min(high, 5.0)};
  } else if (high - low >= 3 && high >= -low) {
    const double inner = std::max(low + 1, 1.0);
    units = {inner, inner + 1, low, std::min(high, inner + 4)};
  } else if (high - low >= 3) {
    const double inner = std::min(high - 1, -1.0);
    units = {inner, inner - 1, std::max(low, inner - 4), high};
  }
  return {units.common * step, units.rare * step, units.lowest * step, units.highest * step};
}

template <bool kIsF32>
void read_as(const TestData& data, std::span<const int64_t> offsets, std::span<Value> values) {
  const int size = bytes_of(data.type);
  const int64_t last = data.elements - 1;
  for (size_t i = 0; i < offsets.size(); ++i) {
    const int64_t offset = offsets[i];
    const std::byte* element = &data.cycle[static_cast<uint64_t>(offset) % kCycleLength * size];
    if (offset == 0 || offset == last) [[unlikely]] {
      element = &data.ends[offset == last ? size : 0];
    }
    if constexpr (kIsF32) {
      float real = 0;
      std::memcpy(&real, element, sizeof real);
      values[i] = Value::of_real(real);
    } else {
      values[i] = decode(data.type, element);
    }
  }
}

}  // namespace

void TestData::fill(std::byte* tensor) const {
  const int size = bytes_of(type);
  const int64_t bytes = elements * size;
  for (int64_t done = 0; done < bytes; done += std::ssize(cycle)) {
    std::memcpy(tensor + done, cycle.data(), std::min(std::ssize(cycle), bytes - done));
  }
  std::memcpy(tensor, ends.data(), size);
  std::memcpy(tensor + bytes - size, ends.data() + size, size);
}

void TestData::read(std::span<const int64_t> offsets, std::span<Value> values) const {
  // The commonest type is decoded in line, since long reductions spend their time here.
  if (type == DType::f32) return read_as<true>(*this, offsets, values);
  read_as<false>(*this, offsets, values);
}

TestData make_test_data(const Kernel& kernel, TensorId tensor, DataSet set) {
  const Tensor& declared = kernel.tensors[tensor];
  const DType type = declared.type;
  const int size = bytes_of(type);
  const int64_t length = std::min(declared.elements(), kCycleLength);
  TestData data{type, declared.elements(), std::vector<std::byte>(length * size),
                std::vector<std::byte>(2 * size)};

  const Domain domain(declared);
  const Palette palette = palette_of(domain, !is_float(type));
  const Value common = domain.at(palette.common);
  const Value rare = domain.at(palette.rare);
  const bool exact = set == DataSet::exact;
  Random random(Random(2 * tensor + (exact ? 0 : 1)).next());
  for (int64_t i = 0; i < length; ++i) {
    const Value value = !exact ? domain.draw(random) : random.chance(1.0 / 3) ? rare : common;
    encode(type, value, &data.cycle[i * size]);
  }

  // The two sets put the extremes at opposite ends. A tiny tensor would be little but its ends, so
  // there the random set stays random.
  if (exact || length > 8) {
    encode(type, domain.at(exact ? palette.lowest : domain.high()), data.ends.data());
    encode(type, domain.at(exact ? palette.highest : domain.low()), data.ends.data() + size);
  } else {
    std::memcpy(data.ends.data(), data.cycle.data(), size);
    std::memcpy(data.ends.data() + size, &data.cycle[(length - 1) * size], size);
  }
  return data;
}

Inputs make_inputs(const Kernel& kernel, DataSet set) {
  Inputs inputs(kernel.argument_count());
  for (TensorId id = 0; id < std::ssize(inputs); ++id) {
    if (kernel.tensors[id].role != TensorRole::out) inputs[id] = make_test_data(kernel, id, set);
  }
  return inputs;
}

TestData changed(TestData data, const std::function<double(double)>& change) {
  const DType type = data.type;
  for (std::vector<std::byte>* bytes : {&data.cycle, &data.ends}) {
    for (size_t at = 0; at < bytes->size(); at += bytes_of(type)) {
      const Value old = decode(type, &(*bytes)[at]);
      const double number = change(old.real + static_cast<double>(old.integer));
      const double whole = type == DType::boolean ? std::max(number, 0.0) : number;
      encode(type,
             is_float(type) ? Value::of_real(round_to(type, number))
                            : Value::of_integer(saturated(std::round(whole), type)),
             &(*bytes)[at]);
    }
  }
  return data;
}

}  // namespace kerntune
