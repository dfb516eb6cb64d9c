// Switching between stacks without a system call, which swapcontext would make each time.
#pragma once

#include "tests/fake_cuda/machine/guarded_memory.h"

namespace fake_cuda {

// A place to resume at, in the form that __builtin_setjmp keeps.
struct Continuation {
  void* words[5];
};

[[noreturn]] void jump_to(Continuation& to);
// Returns when something jumps to `from`.
void switch_to(Continuation& from, Continuation& to);

// A stack of its own. It stays on the thread that made it, and is never unwound.
class Fiber {
 public:
  // The first jump to `resume` calls `body`, which must not return.
  explicit Fiber(void (*body)());

  Continuation resume{};

 private:
  GuardedMemory stack_;
};

}  // namespace fake_cuda
