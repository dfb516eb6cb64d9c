#include "client/cli/connection/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <thread>

#include "client/cli/arguments/parser.h"

namespace kerntune::cli {
namespace {

// `timeout` and other wrappers deliver one request twice: to the process, and to its group.
constexpr int64_t kEchoMilliseconds = 100;

std::atomic<int> caught_signal = 0;
std::atomic<int64_t> first_milliseconds = 0;

extern "C" void on_signal(int signal) {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (int64_t first = 0; first_milliseconds.compare_exchange_strong(first, now)) {
    caught_signal = signal;
  } else if (now - first > kEchoMilliseconds) {
    _exit(kExitInterrupted + signal);
  }
}

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigemptyset(&action.sa_mask);
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

int interrupt_signal() { return caught_signal; }

void wait_for_interrupt(const std::function<void()>& check) {
  for (; caught_signal == 0; std::this_thread::sleep_for(std::chrono::milliseconds(50))) check();
}

}  // namespace kerntune::cli
