#include "tests/fake_cuda/machine/processor.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstring>
#include <mutex>
#include <numeric>

namespace fake_cuda {
namespace {

thread_local Processor* current_processor = nullptr;

// Turns a kernel's signals into faults. The handlers are in place only while some kernel runs,
// because the host program may install its own at any time.
class SignalTrap {
 public:
  SignalTrap() {
    const stack_t stack{.ss_sp = stack_.data(), .ss_size = stack_.size()};
    sigaltstack(&stack, &old_stack_);
    const std::lock_guard lock(mutex);
    if (users++ > 0) return;
    struct sigaction action {};
    action.sa_sigaction = handle;
    // The handler does not return, so nothing would unblock the signal.
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (const int signal : kSignals) sigaction(signal, &action, &host_actions[signal]);
  }
  SignalTrap(const SignalTrap&) = delete;
  SignalTrap& operator=(const SignalTrap&) = delete;
  ~SignalTrap() {
    sigaltstack(&old_stack_, nullptr);
    const std::lock_guard lock(mutex);
    if (--users > 0) return;
    for (const int signal : kSignals) sigaction(signal, &host_actions[signal], nullptr);
  }

 private:
  static void handle(int signal, siginfo_t* /*info*/, void* /*context*/) {
    if (current_processor == nullptr) {
      // The host's own instruction runs again, and now meets the host's handler.
      sigaction(signal, &host_actions[signal], nullptr);
    } else if (signal == SIGSEGV || signal == SIGBUS) {
      current_processor->fail(CUDA_ERROR_ILLEGAL_ADDRESS, "an access out of bounds");
    } else if (signal == SIGFPE) {
      current_processor->fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "an undefined integer division");
    } else {
      // The alignment check is the only thing in a module that executes a trap instruction.
      current_processor->fail(CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned access");
    }
  }

  static constexpr std::array kSignals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
  static inline std::mutex mutex;
  static inline int users = 0;
  static inline struct sigaction host_actions[NSIG];

  std::array<char, 64 << 10> stack_;  // A fiber that overflowed has none left.
  stack_t old_stack_{};
};

kt_double::Index index_in(kt_double::Index size, uint64_t position) {
  return {static_cast<unsigned>(position % size.x),
          static_cast<unsigned>(position / size.x % size.y),
          static_cast<unsigned>(position / size.x / size.y)};
}

}  // namespace

Processor& Processor::current() { return *current_processor; }

std::optional<Fault> Processor::run(const Launch& launch) {
  const GuardedMemory shared(launch.shared_bytes, 16);
  launch_ = &launch;
  shared_ = &shared;
  *launch.shared = shared.data();
  launch.module->instructions = &kInstructions;
  launch.module->grid_size = launch.grid;
  launch.module->block_size = launch.block;
  arguments_.clear();
  for (const auto& argument : launch.arguments) arguments_.push_back(argument.data());
  threads_.resize(volume(launch.block));
  for (size_t i = 0; i < threads_.size(); ++i) threads_[i].index = index_in(launch.block, i);

  const SignalTrap trap;
  current_processor = this;
  const uint64_t blocks = volume(launch.grid);
  for (uint64_t i = 0; i < blocks && fault_ == CUDA_SUCCESS; ++i) {
    run_block(launch.number % 2 == 0 ? blocks - 1 - i : i);
  }
  current_processor = nullptr;

  if (fault_ != CUDA_SUCCESS) {
    return Fault{fault_, fmt::format("{}, in block {}, thread {}", fault_reason_,
                                     launch.module->block.x, running_)};
  }
  if (shared.slack_was_written()) {
    return Fault{CUDA_ERROR_ILLEGAL_ADDRESS, "a write just outside shared memory"};
  }
  return std::nullopt;
}

void Processor::run_block(uint64_t block) {
  launch_->module->block = index_in(launch_->grid, block);
  std::memset(shared_->data(), GuardedMemory::kPoison, shared_->size());
  // Blocks come in pairs that run their threads in opposite orders, and so do launches. Of two
  // threads that race, each then gets to go first.
  random_.seed(1 + block / 2 + uint64_t{launch_->number} / 2 * 7919);
  mirrored_ = (block + launch_->number) % 2 == 1;
  unfinished_ = threads_.size();
  barrier_.threads.resize(threads_.size());
  std::iota(barrier_.threads.begin(), barrier_.threads.end(), 0);
  release(barrier_.threads);

  while (!ready_.empty() && fault_ == CUDA_SUCCESS) {
    select_next();
    if (thread().fiber == nullptr) {
      if (idle_fibers_.empty()) idle_fibers_.push_back(&fibers_.emplace_back(fiber_body));
      thread().fiber = idle_fibers_.back();
      idle_fibers_.pop_back();
    }
    switch_to(scheduler_, thread().fiber->resume);
  }
  if (unfinished_ > 0 && fault_ == CUDA_SUCCESS) {
    fault_ = CUDA_ERROR_ILLEGAL_INSTRUCTION;
    fault_reason_ = "a barrier or warp instruction that some threads never reach";
  }
}

void Processor::fiber_body() {
  Processor& self = current();
  Fiber* const fiber = self.thread().fiber;
  while (true) {
    self.thread().copies.clear();
    self.launch_->kernel->call(self.arguments_.data());
    self.thread().fiber = nullptr;
    --self.unfinished_;
    // A kernel whose threads never wait thus runs on one stack, with no switch.
    if (!self.ready_.empty() && self.threads_[self.ready_.back()].fiber == nullptr) {
      self.select_next();
      self.thread().fiber = fiber;
    } else {
      self.idle_fibers_.push_back(fiber);
      switch_to(fiber->resume, self.scheduler_);
    }
  }
}

void Processor::select_next() {
  running_ = ready_.back();
  ready_.pop_back();
  launch_->module->thread = thread().index;
  launch_->module->lane = running_ % kWarpSize;
}

void Processor::suspend() { switch_to(thread().fiber->resume, scheduler_); }

// They go before any other thread, so that a warp gets as far ahead of the others as it can.
void Processor::release(std::vector<int>& threads) {
  std::shuffle(threads.begin(), threads.end(), random_);
  if (mirrored_) std::ranges::reverse(threads);
  ready_.insert(ready_.end(), threads.begin(), threads.end());
  threads.clear();
}

void Processor::barrier(int line) {
  if (!barrier_.threads.empty() && barrier_.line != line) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "threads at different barriers");
  }
  barrier_.line = line;
  barrier_.threads.push_back(running_);
  if (barrier_.threads.size() == threads_.size()) {
    // Mirroring needs the same list to start from, whatever the order of arrival.
    std::iota(barrier_.threads.begin(), barrier_.threads.end(), 0);
    release(barrier_.threads);
  }
  suspend();
}

void Processor::converge(unsigned mask, int line, WarpInstruction instruction, void* operands) {
  const int lane = running_ % kWarpSize;
  const size_t lanes = threads_.size() - (running_ - lane);
  if (lanes < kWarpSize) mask &= (1U << lanes) - 1;
  if ((mask >> lane & 1) == 0) fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a lane outside its own mask");

  Meeting& warp = warps_[running_ / kWarpSize];
  if (warp.threads.empty()) {
    warp.line = line;
    warp.instruction = instruction;
    warp.mask = mask;
    warp.operands = {};
  } else if (warp.line != line || warp.instruction != instruction || warp.mask != mask) {
    fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "lanes at different warp instructions");
  }
  warp.operands[lane] = operands;
  warp.threads.push_back(running_);
  if (std::ssize(warp.threads) == std::popcount(mask)) {
    instruction(warp.operands);
    release(warp.threads);
  }
  suspend();
}

void Processor::fail(CUresult code, const char* reason) {
  fault_ = code;
  fault_reason_ = reason;
  jump_to(scheduler_);
}

}  // namespace fake_cuda
