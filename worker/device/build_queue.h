#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include "tuner/base/thread_pool.h"
#include "worker/device/library_cache.h"

namespace kerntune {

// Builds a batch in order on a pool of threads, while its owner goes on. The destructor abandons
// what is left.
class BuildQueue {
 public:
  // It is called on several threads at once, and throws Stopped when its token says so.
  using Build = std::function<Built(size_t index, const std::stop_token&)>;

  BuildQueue(size_t count, int threads, const Build& build, const std::stop_token& stop);
  ~BuildQueue() { abandon_.request_stop(); }

  // These wait, and throw what the build threw.
  const Built& get(size_t index) const { return results_[index].get(); }
  std::vector<Built> get_all() const;
  // Waits until more than `nth` builds have ended, and gives the index of that one.
  size_t nth_to_end(size_t nth) const;

 private:
  std::vector<std::packaged_task<Built()>> builds_;
  std::vector<std::shared_future<Built>> results_;
  mutable std::mutex mutex_;
  mutable std::condition_variable one_ended_;
  std::vector<size_t> ended_;
  std::stop_source abandon_;
  std::stop_callback<std::function<void()>> on_stop_;
  ThreadPool threads_;  // Last, so that they end before the rest is destroyed.
};

}  // namespace kerntune
