// What a kernel's trials say: how the best time fell, what came close, and what failed.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "proto/tuner_types.h"

namespace kerntune::page {

// Whether it tried a schedule with this code generator. A race only times known ones again.
bool is_searched(const TrialRecord& trial);

// For each trial, the seconds since the first. A long pause lies between jobs, and counts as short.
std::vector<double> seconds_of(const std::vector<TrialRecord>& trials);

// The positions of such trials that beat all before them by more than `margin`, a fraction. A
// schedule that ever proved faulty does not count.
std::vector<size_t> improvements(const std::vector<TrialRecord>& trials, double margin = 0);

// A few sentences on whether more tuning would help. `result` must be found.
std::string advice(const KernelResult& result, const TrialList& history);

// What the winner was compared with. The trials point into the list that they are from.
struct Rivals {
  std::vector<const TrialRecord*> trials;  // Fastest first.
  double raced_ms = 0;  // The winner's time in their race, or 0 if they did not race it.
};
// Up to `count`: those of the winner's largest race or, without one, the fastest other schedules.
Rivals rivals(const std::string& winner, const std::vector<TrialRecord>& trials, size_t count);

// "upcast.i 4 (6), pack.B 0 (2)": the knobs that differ, with the winner's values in brackets.
std::string differences(const KnobValues& config, const KnobValues& winner);

struct FailureKind {
  int64_t count = 0;
  std::string latest_message;
};
std::map<Outcome, FailureKind> failures(const std::vector<TrialRecord>& trials);

}  // namespace kerntune::page
