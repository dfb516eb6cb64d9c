#include "worker/device/build_queue.h"

#include <algorithm>

namespace kerntune {

BuildQueue::BuildQueue(size_t count, int threads, Build build, const std::stop_token& stop)
    : build_(std::move(build)),
      promises_(count),
      results_(count),
      on_stop_(stop, [this] { abandon_.request_stop(); }),
      threads_(std::min<size_t>(threads, count)) {
  std::ranges::transform(promises_, results_.begin(), &std::promise<Built>::get_future);
  for (std::jthread& thread : threads_) thread = std::jthread([this] { work(); });
}

void BuildQueue::work() {
  for (size_t i = next_++; i < promises_.size(); i = next_++) {
    try {
      if (abandon_.stop_requested()) throw Stopped();
      promises_[i].set_value(build_(i, abandon_.get_token()));
    } catch (...) {
      promises_[i].set_exception(std::current_exception());
    }
    const std::lock_guard lock(mutex_);
    ended_.push_back(i);
    one_ended_.notify_all();
  }
}

size_t BuildQueue::nth_to_end(size_t nth) const {
  std::unique_lock lock(mutex_);
  one_ended_.wait(lock, [&] { return ended_.size() > nth; });
  return ended_[nth];
}

std::vector<Built> BuildQueue::get_all() const {
  std::vector<Built> all(results_.size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = get(i);
  return all;
}

}  // namespace kerntune
