#pragma once

#include <functional>

namespace kerntune::cli {

// From here on, a first SIGINT or SIGTERM only sets interrupt_signal(), so that the command can
// stop in good order. A second one ends the process at once.
void catch_interrupts();

// The signal that was caught, or 0. Any thread may ask.
int interrupt_signal();

// Waits until one is caught, and calls `check` many times a second meanwhile.
void wait_for_interrupt(const std::function<void()>& check = [] {});

}  // namespace kerntune::cli
