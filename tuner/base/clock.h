#pragma once

#include <chrono>

namespace kerntune {

// The source of time for logic that tests drive with a clock of their own.
class Clock {
 public:
  virtual ~Clock() = default;
  // Seconds since an arbitrary moment. It never goes back.
  virtual double now() const = 0;
};

class SteadyClock final : public Clock {
 public:
  double now() const override {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
  }
};

}  // namespace kerntune
