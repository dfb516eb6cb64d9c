#include "server/farm/job_queue.h"

#include <algorithm>
#include <tuple>

#include "server/farm/job_book.h"

namespace kerntune {

void JobQueue::file(JobWork& work) {
  const Job& job = *work.job;
  Place place{.lane = {work.priority(), work.client(), job.request().target.selector,
                       job.target() ? target_key(*job.target()) : "", job.has_source()},
              .turn = {work.last_served, -work.number},
              .workers = job.batches_out() + (job.owes_batch() ? 1 : 0)};
  // Before the old place goes, so that the account stays open.
  Account& account = account_of(work.client());
  ++account.jobs;
  account.workers += place.workers;
  remove(work);
  lanes_[place.lane].emplace(place.turn, &work);
  places_.emplace(&work, std::move(place));
}

void JobQueue::remove(const JobWork& work) {
  const auto filed = places_.extract(&work);
  if (!filed) return;
  const Place& place = filed.mapped();
  Lane& lane = lanes_.at(place.lane);
  lane.erase(place.turn);
  if (lane.empty()) lanes_.erase(place.lane);
  Account& account = accounts_.at(place.lane.client);
  account.workers -= place.workers;
  if (--account.jobs == 0) accounts_.erase(place.lane.client);
}

// A newcomer starts level with the others, so that it cannot shut them out to catch up.
JobQueue::Account& JobQueue::account_of(const std::string& client) {
  if (const auto known = accounts_.find(client); known != accounts_.end()) return known->second;
  const auto least = std::ranges::min_element(
      accounts_, {}, [](const auto& other) { return other.second.seconds; });
  const double level = least == accounts_.end() ? 0 : least->second.seconds;
  return accounts_[client] = {.seconds = level};
}

void JobQueue::charge(const std::string& client, double seconds) {
  if (const auto known = accounts_.find(client); known != accounts_.end()) {
    known->second.seconds += seconds;
  }
}

std::vector<const JobQueue::Lane*> JobQueue::lanes() const {
  std::map<std::tuple<int, size_t, double, Turn>, const Lane*> ranked;
  for (const auto& [key, lane] : lanes_) {
    const Account& account = accounts_.at(key.client);
    ranked[{-key.priority, account.workers, account.seconds, lane.begin()->first}] = &lane;
  }
  std::vector<const Lane*> order;
  order.reserve(ranked.size());
  for (const auto& [rank, lane] : ranked) order.push_back(lane);
  return order;
}

}  // namespace kerntune
