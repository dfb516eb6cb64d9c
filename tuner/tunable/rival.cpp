#include "tuner/tunable/rival.h"

#include <algorithm>

#include "tuner/base/lists.h"
#include "tuner/kernel/syntax/ranges.h"

namespace kerntune {
namespace {

std::vector<std::vector<int64_t>> shapes_of(const Kernel& kernel) {
  return mapped(std::span(kernel.tensors).first(kernel.argument_count()), &Tensor::shape);
}

// An edit may add a size, drop one or rename one. Run-time sizes are then paired by position.
std::optional<SizePoint> point_in(const Tunable& other, const std::vector<Size>& sizes,
                                  const SizePoint& timed) {
  const auto value_of = [&](const std::string& name) {
    const auto found = std::ranges::find(sizes, name, &Size::name);
    return found == sizes.end() ? std::nullopt : std::optional(found->value);
  };
  for (const auto& [name, value] : other->sizes()) {
    if (value_of(name).value_or(value) != value) return std::nullopt;
  }
  const std::vector<RunTimeSize>& ranges = other->formula().run_time_sizes;
  SizePoint point;
  for (const RunTimeSize& size : ranges) {
    std::optional<int64_t> value = value_of(size.name);
    if (!value && ranges.size() == timed.size()) value = timed[point.size()];
    if (!value || !Interval::point(*value).within(size.range)) return std::nullopt;
    point.push_back(*value);
  }
  return point;
}

}  // namespace

std::optional<Rival> rival_among(std::span<const Tunable> others, const Tunable& kernel) {
  const SizePoint point = timed_point(kernel->formula());
  const Tunable own = point.empty() ? kernel : timed_case(kernel->formula());
  std::optional<Rival> found;
  for (const Tunable& whole : others) {
    for (const auto& [other, ranges] : parts_or_whole(whole)) {
      const std::optional<SizePoint> sizes = point_in(other, own->sizes(), point);
      if (!sizes || other->device() != kernel->device()) continue;
      Rival rival{other, sizes->empty() ? other : fixed_at(other->formula(), *sizes), *sizes};
      // Renamed sizes can leave several, which only their tensors tell apart.
      if (shapes_of(rival.timed->formula()) == shapes_of(own->formula())) return rival;
      if (!found || rival.sizes.size() > found->sizes.size()) found = std::move(rival);
    }
  }
  return found;
}

}  // namespace kerntune
