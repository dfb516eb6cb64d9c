#include "tests/fake_cuda/machine/fiber.h"

#include <ucontext.h>

namespace fake_cuda {
namespace {

// The most local memory that a CUDA thread can have, and room for the instructions' own frames.
constexpr size_t kStackBytes = (512 + 64) << 10;
constexpr size_t kGuardBytes = 1 << 20;

// makecontext cannot pass pointers.
thread_local struct {
  Fiber* fiber;
  void (*body)();
  Continuation creator;
  unsigned count;
} birth;

void enter() {
  void (*const body)() = birth.body;
  switch_to(birth.fiber->resume, birth.creator);
  body();
}

}  // namespace

// The builtins may not meet in one function, and GCC must not conclude from these bodies that some
// registers survive a call.
#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

OPAQUE void jump_to(Continuation& to) { __builtin_longjmp(to.words, 1); }

OPAQUE void switch_to(Continuation& from, Continuation& to) {
  if (__builtin_setjmp(from.words) == 0) jump_to(to);
}

Fiber::Fiber(void (*body)()) : stack_(kStackBytes, 16, kGuardBytes) {
  // Stacks that all ended on a page boundary would share a few sets of the cache.
  const size_t stagger = birth.count++ % 64 * 448;
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack_.data(), .ss_size = stack_.size() - stagger};
  makecontext(&context, enter, 0);
  birth.fiber = this;
  birth.body = body;
  if (__builtin_setjmp(birth.creator.words) == 0) setcontext(&context);
}

}  // namespace fake_cuda
