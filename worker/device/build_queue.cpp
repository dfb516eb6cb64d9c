#include "worker/device/build_queue.h"

#include <algorithm>

namespace kerntune {

BuildQueue::BuildQueue(size_t count, int threads, const Build& build, const std::stop_token& stop)
    : builds_(count),
      on_stop_(stop, [this] { abandon_.request_stop(); }),
      threads_(std::min<size_t>(threads, count)) {
  for (size_t i = 0; i < count; ++i) {
    builds_[i] = std::packaged_task([this, build, i] {
      if (abandon_.stop_requested()) throw Stopped();
      return build(i, abandon_.get_token());
    });
    results_.push_back(builds_[i].get_future());
    threads_.post([this, i] {
      builds_[i]();
      const std::lock_guard lock(mutex_);
      ended_.push_back(i);
      one_ended_.notify_all();
    });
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
