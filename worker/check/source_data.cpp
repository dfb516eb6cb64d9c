#include "worker/check/source_data.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "tuner/base/random.h"
#include "tuner/kernel/evaluate/value.h"

namespace kerntune {
namespace {

constexpr int64_t kPieceElements = 1 << 12;

// An integer wraps around, as in C.
void store(Element element, const python::Object& value, std::byte* at) {
  if (element.type == DType::f32) {
    const auto real = static_cast<float>(value.number());
    std::memcpy(at, &real, sizeof real);
  } else if (is_float(element.type)) {
    encode(element.type, Value::of_real(round_to(element.type, value.number())), at);
  } else {
    int64_t whole = value.is_integer() ? value.integer() : python::truncated(value.number());
    if (element.type == DType::boolean) whole = whole != 0 ? 1 : 0;
    std::memcpy(at, &whole, element.bytes);
  }
}

}  // namespace

void generate(const Data& data, const SourceArgument& argument,
              const std::function<void(std::span<const std::byte>)>& write) try {
  const Element element = argument.element;
  const auto value_at = [&](int64_t i) {
    python::Steps steps(kStepsOfAConfiguration);
    const python::Object index{i};
    return data.value.evaluate({&index, 1}, steps);
  };
  const python::Object first = value_at(0);
  const auto* list = first.as<python::Object::List>();
  const python::Items cycle = list != nullptr ? **list : python::Items{first};
  // KTT's integers reach their bound, and its floats do not.
  const double bound = cycle.at(0).number() + (is_float(element.type) ? 0 : 1);
  Random random(data.seed);
  std::vector<std::byte> piece;
  for (int64_t i = 0; i < argument.count; write(piece)) {
    piece.resize(std::min(kPieceElements, argument.count - i) * element.bytes);
    for (size_t at = 0; at < piece.size(); at += element.bytes, ++i) {
      switch (data.fill) {
        case Data::Fill::random: store(element, {random.uniform() * bound}, &piece[at]); break;
        case Data::Fill::generator: store(element, value_at(i), &piece[at]); break;
        default: store(element, cycle[cycle.size() == 1 ? 0 : i % cycle.size()], &piece[at]);
      }
    }
  }
} catch (const InputError& error) {
  throw KernelError(fmt::format("cannot make the data of {}: {}", argument.name, error.what()));
}

}  // namespace kerntune
