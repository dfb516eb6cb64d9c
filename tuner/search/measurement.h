#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace kerntune {

// How a trial ended. These are the candidate's doing; a broken worker gives no Measurement at all.
enum class Outcome : uint8_t {
  ok,
  too_slow,  // Stopped for running several times longer than the best.
  timeout,   // Passed the trial's time limit.
  compile_error,
  crash,
  wrong_result,   // A value differs from the evaluator's, or is NaN.
  incomplete,     // Part of an output was never written.
  out_of_bounds,  // Touched memory outside its buffers, or wrote to an input.
};

// The enumerator's spelling. Databases hold these names.
std::string_view name_of(Outcome outcome);

struct Measurement {
  Outcome outcome = Outcome::ok;
  double time_ms = 0;   // Only for `ok`.
  int runs = 0;         // How many timed runs `time_ms` rests on.
  std::string message;  // Why it failed. For `ok`, at most a remark on its check.
  // The interquartile range of a race's rounds, over `time_ms`. 0 if it had too few, or no race.
  double spread = 0;

  bool ok() const { return outcome == Outcome::ok; }
};

}  // namespace kerntune
