// Keeps what is done to a process from outside from being taken for a candidate's fault.
#pragma once

#include "tuner/base/error.h"

namespace kerntune {

// This process or a child of it was frozen or killed from outside. The work in hand says nothing
// about its candidate, and may be done again.
class Disturbed : public Error {
 public:
  using Error::Error;
};

// Calls `work` until it is not disturbed. The third disturbance in a row is thrown on.
template <typename Work>
auto undisturbed(const Work& work) {
  constexpr int kAttempts = 3;
  for (int attempt = 1;; ++attempt) {
    try {
      return work();
    } catch (const Disturbed&) {
      if (attempt == kAttempts) throw;
    }
  }
}

}  // namespace kerntune
