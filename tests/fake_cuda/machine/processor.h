// Runs a launch's blocks one by one, with a fiber for each thread that has to wait for others.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "tests/fake_cuda/device/interface.h"
#include "tests/fake_cuda/driver/api.h"
#include "tests/fake_cuda/machine/fiber.h"

namespace fake_cuda {

inline constexpr int kWarpSize = 32;

// Counts in 64 bits, so that no product of dimensions overflows.
inline uint64_t volume(kt_double::Index size) { return uint64_t{size.x} * size.y * size.z; }

struct Launch {
  std::string name;
  const kt_double::Kernel* kernel;
  kt_double::Module* module;
  unsigned char** shared;  // The module's pointer to shared memory.
  kt_double::Index grid;
  kt_double::Index block;
  size_t shared_bytes;
  std::vector<std::vector<char>> arguments;
  unsigned number;  // Of this function's launches. It picks the order of blocks and threads.
};

struct Fault {
  CUresult code;
  std::string reason;
};

// An asynchronous copy that has not landed.
struct PendingCopy {
  void* to;
  std::array<unsigned char, 16> data;
  int bytes;
  int group;
};

// Used by one thread only. A fault leaves it unusable.
class Processor {
 public:
  // What each lane brought to a warp instruction, or null if it takes no part.
  using Operands = std::array<void*, kWarpSize>;
  using WarpInstruction = void (*)(const Operands&);

  struct Thread {
    kt_double::Index index;
    Fiber* fiber = nullptr;  // From its start to its end.
    std::vector<PendingCopy> copies;
    int committed_groups = 0;
  };

  std::optional<Fault> run(const Launch& launch);

  // The rest is for instructions, which run on the fiber of the thread that executes them.
  static Processor& current();
  Thread& thread() { return threads_[running_]; }
  const GuardedMemory& shared() const { return *shared_; }
  void barrier(int line);
  // Waits for the lanes in `mask` that the block has. The last to arrive executes for all.
  void converge(unsigned mask, int line, WarpInstruction instruction, void* operands);
  // Abandons the launch. Safe in a signal handler.
  [[noreturn]] void fail(CUresult code, const char* reason);

 private:
  // The threads that wait at one instruction.
  struct Meeting {
    int line = 0;
    WarpInstruction instruction = nullptr;
    unsigned mask = 0;
    std::vector<int> threads;
    Operands operands{};
  };

  static void fiber_body();
  void run_block(uint64_t block);
  void select_next();
  void suspend();
  void release(std::vector<int>& threads);

  const Launch* launch_ = nullptr;
  const GuardedMemory* shared_ = nullptr;
  std::vector<const void*> arguments_;
  std::vector<Thread> threads_;
  std::vector<int> ready_;  // The last runs next.
  int running_ = 0;
  size_t unfinished_ = 0;
  Meeting barrier_;
  std::array<Meeting, 32> warps_;

  std::minstd_rand random_;
  bool mirrored_ = false;

  Continuation scheduler_{};
  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_fibers_;
  CUresult fault_ = CUDA_SUCCESS;
  const char* fault_reason_ = "";
};

extern const kt_double::Instructions kInstructions;

}  // namespace fake_cuda
