#include "tuner/base/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <latch>
#include <memory>

namespace kerntune {
namespace {

constexpr int kMostThreads = 8;

}  // namespace

void for_each_in_parallel(size_t count, const std::function<void(size_t)>& task) {
  static const int helpers =
      std::clamp<int>(std::thread::hardware_concurrency(), 1, kMostThreads) - 1;
  static ThreadPool pool(helpers);
  struct Shared {
    explicit Shared(size_t count) : done(static_cast<ptrdiff_t>(count)) {}
    std::atomic<size_t> next = 0;
    std::latch done;
  };
  // A helper that starts after the last number is taken touches nothing but this.
  const auto shared = std::make_shared<Shared>(count);
  const auto work = [shared, count, &task] {
    for (size_t i = 0; (i = shared->next++) < count; shared->done.count_down()) task(i);
  };
  for (size_t helper = 1; helper < std::min<size_t>(count, helpers + 1); ++helper) pool.post(work);
  work();
  shared->done.wait();
}

}  // namespace kerntune
