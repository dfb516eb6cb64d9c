// What the driver's functions share. One mutex guards all of it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "tests/fake_cuda/machine/processor.h"

namespace fake_cuda {

inline constexpr int kBlockThreads = 1024;
inline constexpr int kSharedBytesWithoutOptIn = 48 << 10;

// Ends the driver call with `error` unless the condition holds.
inline void require(bool condition, CUresult error = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw error;
}

// Where a call puts its result.
template <class T>
T& output(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// A context's legacy default stream, and the thread that plays the device. The methods want the
// mutex held, and those that wait let go of it meanwhile.
class Stream {
 public:
  using Work = std::function<std::optional<Fault>()>;

  // Returns a ticket for has_done(). Waits if the queue is full, as the real one does.
  uint64_t submit(Work work);
  bool has_done(uint64_t ticket) const { return done_ >= ticket; }
  // Lets all that was submitted start.
  void flush();
  // Fails the call if a kernel faults.
  void synchronize();

 private:
  [[noreturn]] void serve();

  std::deque<Work> queue_;
  uint64_t submitted_ = 0;
  uint64_t flushed_ = 0;
  uint64_t done_ = 0;
};

}  // namespace fake_cuda

// The objects behind the handles.

struct CUmod_st {
  void* library;
  std::map<CUdeviceptr, std::span<unsigned char>> globals{};  // Those that were asked for.
};

struct CUfunc_st {
  CUmodule module;
  std::string name;
  const kt_double::Kernel* kernel;
  int max_shared_bytes = fake_cuda::kSharedBytesWithoutOptIn;
  unsigned launches = 0;
};

struct CUevent_st {
  bool has_timing;
  uint64_t ticket = 0;  // Of its latest record.
  std::chrono::steady_clock::time_point time{};
};

// A device with its primary context.
struct CUctx_st {
  int physical_index = 0;
  bool is_retained = false;
  size_t allocated_bytes = 0;
  std::map<CUdeviceptr, std::shared_ptr<fake_cuda::GuardedMemory>> allocations;
  std::list<CUmod_st> modules;
  std::list<CUfunc_st> functions;
  std::list<CUevent_st> events;
  fake_cuda::Stream stream;
  fake_cuda::Processor processor;  // Only the stream's thread uses it.
};

namespace fake_cuda {

using Context = CUctx_st;

struct Driver {
  std::mutex mutex;
  std::condition_variable_any progress;
  std::optional<CUresult> initialised;  // What the first cuInit returned.
  CUresult fault = CUDA_SUCCESS;
  int capability = 90;
  size_t memory_bytes = 0;
  bool is_exclusive = false;
  std::string folder;           // For what processes know of each other.
  std::deque<Context> devices;  // The visible ones.

  int max_shared_bytes() const;
};

Driver& driver();

// These run the body of a driver call under the mutex, once its preconditions hold.
CUresult after_init(const std::function<void()>& body);
CUresult in_context(const std::function<void(Context&)>& body);

// The handle's object, which must be one of `objects`.
template <class Objects, class T>
T& find_handle(const Objects& objects, T* handle, CUresult error = CUDA_ERROR_INVALID_HANDLE) {
  for (const T& object : objects) {
    if (&object == handle) return *handle;
  }
  throw error;
}

// Null and CU_STREAM_LEGACY are the only valid handles.
Stream& find_stream(Context& context, CUstream stream);

}  // namespace fake_cuda
