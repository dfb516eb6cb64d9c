// The slow part of tuning: training the search's model, and generating code. A Recipe holds all
// that this needs and refers to no job and no store, so it is followed outside the daemon's lock.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "tuner/tunable/kernel_search.h"

namespace kerntune {

// A candidate with its code.
struct Contender {
  Candidate candidate;
  Program program;
  std::optional<Tunable> kernel{};  // Of a rival, which is for another than its task's.
};

struct Measured {
  Contender contender;
  Measurement measurement;
};

struct Recipe {
  std::vector<Candidate> given{};
  // If set, it is asked for `wanted` more. Only one recipe at a time may hold it.
  std::shared_ptr<KernelSearch> search{};
  size_t wanted = 0;
  double progress = 0;                               // As Strategy::set_progress() takes it.
  std::optional<std::vector<PastSearch>> related{};  // To prime it with.
  std::vector<Measured> news{};                      // To tell it of.
};

struct Prepared {
  std::vector<Contender> contenders;
  std::vector<Measured> failures;  // Of candidates whose code could not be generated.
  bool exhausted = false;          // Whether the search ran out of candidates.
};

Prepared follow(const Recipe& recipe, const Tunable& kernel, const Target& target);

}  // namespace kerntune
