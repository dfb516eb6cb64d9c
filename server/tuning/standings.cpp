#include "server/tuning/standings.h"

#include <algorithm>

namespace kerntune {

void Standings::note(const Standing& standing) {
  const Standing* known = find(standing.candidate.schedule);
  if (known != nullptr && known->measurement.outcome == Outcome::wrong_result) return;
  const auto [entry, added] = by_schedule_.insert_or_assign(standing.candidate.schedule, standing);
  if (added) in_order_.push_back(&entry->second);
}

const Standing* Standings::find(const std::string& schedule) const {
  const auto entry = by_schedule_.find(schedule);
  return entry == by_schedule_.end() ? nullptr : &entry->second;
}

std::vector<const Standing*> Standings::fastest(size_t count, bool in_space_only) const {
  std::vector<const Standing*> good;
  for (const Standing* standing : in_order_) {
    if (standing->measurement.ok() && (standing->in_space || !in_space_only)) {
      good.push_back(standing);
    }
  }
  const auto end = good.begin() + static_cast<ptrdiff_t>(std::min(count, good.size()));
  std::partial_sort(good.begin(), end, good.end(), [](const Standing* a, const Standing* b) {
    return a->measurement.time_ms < b->measurement.time_ms;
  });
  good.erase(end, good.end());
  return good;
}

}  // namespace kerntune
