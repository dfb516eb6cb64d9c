#include "client/cli/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace kerntune::cli {
namespace {

std::atomic<int> caught_signal = 0;

extern "C" void on_signal(int signal) {
  if (caught_signal.exchange(signal) != 0) _exit(128 + signal);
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

}  // namespace kerntune::cli
