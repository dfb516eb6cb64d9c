#include "server/cache/parts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "server/cache/catalog.h"
#include "tuner/base/lists.h"

namespace kerntune {
namespace {

// So that short sizes count as much as long ones.
double geometric_mean(const std::vector<KernelResult>& parts, double KernelResult::*field) {
  double logarithms = 0;
  for (const KernelResult& part : parts) logarithms += std::log(part.*field);
  return std::exp(logarithms / static_cast<double>(parts.size()));
}

KernelResult joined(const Tunable& kernel, int index, std::vector<KernelResult> parts) {
  KernelResult whole = missing_result(kernel, index, parts.front().target);
  whole.status = ResultStatus::found;
  whole.cached = true;
  for (KernelResult& part : parts) {
    part.index = index;
    if (part.status > whole.status) {
      whole.status = part.status;
      whole.stored_for = part.stored_for;
      if (!part.error.empty()) whole.error = fmt::format("for {}, {}", part.ranges, part.error);
    }
    if (whole.adapted_from.empty()) whole.adapted_from = part.adapted_from;
    whole.trials += part.trials;
    whole.cached &= part.cached;
    whole.stale |= part.stale;
    whole.reopened |= part.reopened;
    whole.spread = std::max(whole.spread, part.spread);
  }
  whole.roofline_ms = geometric_mean(parts, &KernelResult::roofline_ms);
  if (whole.status == ResultStatus::found) {
    whole.schedule = joined_schedules(mapped(parts, &KernelResult::ranges),
                                      mapped(parts, &KernelResult::schedule));
    for (const auto field :
         {&KernelResult::time_ms, &KernelResult::baseline_ms, &KernelResult::stored_ms,
          &KernelResult::against_ms, &KernelResult::gflops, &KernelResult::gbps})
      whole.*field = geometric_mean(parts, field);
  } else {
    whole.adapted_from.clear();
  }
  whole.parts = std::move(parts);
  return whole;
}

}  // namespace

Parts::Parts(const std::vector<Tunable>& kernels) : kernels_(kernels) {
  for (int index = 0; index < std::ssize(kernels); ++index) {
    std::ranges::move(parts_or_whole(kernels[index]), std::back_inserter(parts_));
    owners_.resize(parts_.size(), index);
  }
}

std::optional<KernelResult> Parts::add(int part, KernelResult result) {
  result.index = owner(part);
  if (parts_[part].ranges.empty()) return result;
  result.ranges = parts_[part].ranges;
  results_[part] = std::move(result);
  const auto [first, end] = std::ranges::equal_range(owners_, owner(part));
  std::vector<KernelResult> all;
  for (auto sibling = first; sibling != end; ++sibling) {
    const auto found = results_.find(static_cast<int>(sibling - owners_.begin()));
    if (found == results_.end()) return std::nullopt;
    all.push_back(found->second);
  }
  return joined(kernels_[owner(part)], owner(part), std::move(all));
}

}  // namespace kerntune
