#include "tuner/kernel/syntax/ranges.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "tuner/base/error.h"
#include "tuner/base/lists.h"
#include "tuner/kernel/limits.h"
#include "tuner/kernel/reachable.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/kernel/syntax/print.h"

namespace kerntune {
namespace {

constexpr size_t kMostPeriods = 3;

using Box = std::vector<Interval>;

// By way of its text, so that a part has the key of a kernel that is written with those sizes.
Kernel narrowed(Kernel kernel, const Box& box, const std::vector<bool>& is_fixed) {
  SizeOverrides fixed;
  for (size_t i = 0; i < box.size(); ++i) {
    RunTimeSize& size = kernel.run_time_sizes[i];
    size = {size.name, box[i]};
    if (is_fixed[i]) fixed[size.name] = box[i].low;
  }
  return std::move(parse_kernels(print_kernel(kernel), kernel.name, fixed).front());
}

// One that stands only in values, as a position does, changes no loop.
std::set<int64_t> sizes_in_lengths(const Kernel& kernel) {
  std::set<int64_t> found;
  for (const Axis& axis : kernel.axes) {
    if (axis.length < 0) continue;
    for (const NodeId id : reachable_from(axis.length, kernel.nodes)) {
      if (kernel.nodes[id].op == Op::size) found.insert(kernel.nodes[id].integer);
    }
  }
  return found;
}

// Frozen: other cuts would orphan the stored parts. With more sizes, each is cut less finely.
std::vector<Interval> pieces_of(Interval range, size_t sizes) {
  const int64_t ratio = int64_t{1} << 2 * sizes;
  std::vector<Interval> pieces;
  if (sizes <= 2 && range.low <= 1 && range.high > 1) {
    pieces.push_back({range.low, 1});
    range.low = 2;
  }
  for (int64_t cut = sizes == 1 ? 2 * ratio : ratio;
       range.high > ratio * std::max<int64_t>(range.low, 1); cut *= ratio) {
    if (cut < range.low) continue;
    pieces.push_back({range.low, cut});
    range.low = cut + 1;
  }
  pieces.push_back(range);
  return pieces;
}

// Each choice of one interval for each size.
std::vector<Box> boxes_of(const std::vector<std::vector<Interval>>& choices) {
  std::vector<Box> boxes{{}};
  for (const std::vector<Interval>& intervals : choices) {
    if (boxes.size() * intervals.size() > kMaxParts) {
      throw InputError(fmt::format(
          "the run-time sizes need more parts than the limit of {}; narrow their ranges",
          kMaxParts));
    }
    std::vector<Box> longer;
    for (const Box& box : boxes) {
      for (const Interval interval : intervals) longer.emplace_back(box).push_back(interval);
    }
    boxes = std::move(longer);
  }
  return boxes;
}

}  // namespace

Kernel fixed_at(const Kernel& kernel, const SizePoint& point) {
  if (point.empty()) return kernel;
  return narrowed(kernel, mapped(point, Interval::point), std::vector(point.size(), true));
}

std::vector<Kernel> parts_of(const Kernel& kernel) {
  const std::vector<RunTimeSize>& sizes = kernel.run_time_sizes;
  if (sizes.empty()) return {kernel};
  std::vector<Kernel> parts;
  const auto has_likely = mapped(sizes, [](const RunTimeSize& one) { return !one.likely.empty(); });
  if (std::ranges::count(has_likely, true) > 0) {
    const auto choices = mapped(sizes, [](const RunTimeSize& one) {
      return one.likely.empty() ? std::vector{one.range} : mapped(one.likely, Interval::point);
    });
    for (const Box& box : boxes_of(choices))
      std::ranges::move(parts_of(narrowed(kernel, box, has_likely)), std::back_inserter(parts));
  }
  const std::set<int64_t> cut = sizes_in_lengths(kernel);
  std::vector<std::vector<Interval>> choices(sizes.size());
  for (int64_t i = 0; i < std::ssize(sizes); ++i)
    choices[i] = cut.contains(i) ? pieces_of(sizes[i].range, sizes.size()) : Box{sizes[i].range};
  for (const Box& box : boxes_of(choices)) {
    const bool is_point = std::ranges::all_of(box, &Interval::is_point);
    Kernel part = narrowed(kernel, box, std::vector(box.size(), is_point));
    if (std::ranges::count(parts, part) == 0) parts.push_back(std::move(part));
  }
  if (parts.size() > kMaxParts)
    throw InputError(
        fmt::format("the likely sizes give more parts than the limit of {}", kMaxParts));
  return parts;
}

std::vector<Interval> ranges_in(const Kernel& whole, const Kernel& part) {
  return mapped(whole.run_time_sizes, [&](const RunTimeSize& size) {
    const auto own = std::ranges::find(part.run_time_sizes, size.name, &RunTimeSize::name);
    if (own != part.run_time_sizes.end()) return own->range;
    return Interval::point(std::ranges::find(part.sizes, size.name, &Size::name)->value);
  });
}

std::string ranges_text(const Kernel& whole, const Kernel& part) {
  std::string text;
  for (size_t i = 0; const Interval range : ranges_in(whole, part)) {
    text +=
        fmt::format("{}{}={}", text.empty() ? "" : ",", whole.run_time_sizes[i++].name, range.low);
    if (!range.is_point()) text += fmt::format("..{}", range.high);
  }
  return text;
}

SizePoint timed_point(const Kernel& kernel) {
  return mapped(kernel.run_time_sizes, [](const RunTimeSize& size) {
    const auto [low, high] = size.range;
    const double middle = low > 1 ? 1.125 * std::sqrt(1.0 * low * high) : 0.5 * (low + high);
    return std::clamp(static_cast<int64_t>(middle) | 1, low, high);
  });
}

std::vector<SizePoint> checked_points(const Kernel& kernel, std::span<const int64_t> tiles) {
  const Box box = mapped(kernel.run_time_sizes, &RunTimeSize::range);
  std::set<SizePoint> points{mapped(box, &Interval::low), mapped(box, &Interval::high)};
  for (size_t i = 0; i < box.size(); ++i) {
    SizePoint corner = mapped(box, &Interval::low);
    corner[i] = box[i].high;
    points.insert(corner);
  }
  // Tiles share an edge where the range has room for that.
  int64_t room = 0;
  for (const Interval range : box) room = std::max(room, (range.high - range.low) / 2);
  std::vector<int64_t> periods;
  for (const int64_t tile : tiles) {
    const auto has_edge = [&](Interval range) { return tile <= range.high; };
    if (tile < 2 || std::ranges::none_of(box, has_edge)) continue;
    const auto shares = [&](int64_t period) {
      return std::lcm(period, tile) <= std::max(room, period);
    };
    if (const auto found = std::ranges::find_if(periods, shares); found != periods.end()) {
      *found = std::lcm(*found, tile);
    } else if (periods.size() < kMostPeriods) {
      periods.push_back(tile);
    }
  }
  for (const int64_t period : periods) {
    for (const int64_t step : {-1, 0, 1}) {
      points.insert(mapped(box, [&](Interval range) {
        return std::clamp(round_up(std::max<int64_t>(range.low, 1), period) + step, range.low,
                          range.high);
      }));
    }
  }
  points.erase(timed_point(kernel));
  return {points.begin(), points.end()};
}

}  // namespace kerntune
