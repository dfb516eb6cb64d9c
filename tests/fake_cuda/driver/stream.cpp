// The stream and its events.
#include <cstdio>
#include <thread>

#include "tests/fake_cuda/driver/state.h"

namespace fake_cuda {
namespace {

constexpr uint64_t kQueueDepth = 1024;

}  // namespace

uint64_t Stream::submit(Work work) {
  if (submitted_ == 0) std::thread([this] { serve(); }).detach();
  if (submitted_ - done_ >= kQueueDepth) synchronize();
  queue_.push_back(std::move(work));
  return ++submitted_;
}

void Stream::flush() {
  if (flushed_ == submitted_) return;
  flushed_ = submitted_;
  driver().progress.notify_all();
}

void Stream::synchronize() {
  const uint64_t ticket = submitted_;
  flush();
  driver().progress.wait(driver().mutex,
                         [&] { return has_done(ticket) || driver().fault != CUDA_SUCCESS; });
  require(driver().fault == CUDA_SUCCESS, driver().fault);
}

void Stream::serve() {
  std::unique_lock lock(driver().mutex);
  while (true) {
    driver().progress.wait(lock,
                           [&] { return done_ < flushed_ && driver().fault == CUDA_SUCCESS; });
    const Work work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    const std::optional<Fault> fault = work();
    lock.lock();
    if (fault) {
      std::fprintf(stderr, "CUDA test double: %s\n", fault->reason.c_str());
      driver().fault = fault->code;
    }
    ++done_;
    // Waking the host between two events would add to the time between them.
    if (fault || done_ == flushed_) driver().progress.notify_all();
  }
}

Stream& find_stream(Context& context, CUstream stream) {
  require(reinterpret_cast<uintptr_t>(stream) <= 1, CUDA_ERROR_INVALID_HANDLE);
  return context.stream;
}

}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuStreamSynchronize(CUstream stream) {
  return in_context([&](Context& context) { find_stream(context, stream).synchronize(); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return in_context([&](Context& context) {
    require((flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)) == 0);
    context.events.push_back({.has_timing = (flags & CU_EVENT_DISABLE_TIMING) == 0});
    output(event) = &context.events.back();
  });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return in_context([&](Context& context) {
    find_handle(context.events, event);
    event->ticket = find_stream(context, stream).submit([event] {
      event->time = std::chrono::steady_clock::now();
      return std::nullopt;
    });
  });
}

CUresult cuEventQuery(CUevent event) {
  // A caller may spin on this, so being unfinished does not go the slow way of an exception.
  bool done = false;
  const CUresult result = in_context([&](Context& context) {
    done = context.stream.has_done(find_handle(context.events, event).ticket);
    context.stream.flush();
  });
  if (result != CUDA_SUCCESS || done) return result;
  std::this_thread::yield();  // The device may be waiting for this core.
  return CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return in_context([&](Context& context) {
    for (CUevent event : {start, end}) {
      require(find_handle(context.events, event).has_timing && event->ticket != 0,
              CUDA_ERROR_INVALID_HANDLE);
    }
    require(context.stream.has_done(std::max(start->ticket, end->ticket)), CUDA_ERROR_NOT_READY);
    output(milliseconds) =
        std::chrono::duration<float, std::milli>(end->time - start->time).count();
  });
}
