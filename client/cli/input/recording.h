// Reads T4 results, and the cache files of Kernel Tuner
// (https://github.com/KernelTuner/kernel_tuner).
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tuner/search/warm_start.h"

namespace kerntune::cli {

struct Recording {
  // Never empty. Unless the objective is time, their times are costs that stand for it.
  PastSearch trials;
  std::vector<std::string> keys;  // For each trial, as is the next.
  std::vector<double> values;     // Of the objective.
  std::string objective;
};

// Knobs hold integers, so other values are numbered. Files that one reader reads agree on the
// numbers.
class RecordingReader {
 public:
  // `maximises` is for an objective whose direction is neither in the file nor well known.
  explicit RecordingReader(std::optional<bool> maximises = {}) : maximises_(maximises) {}

  // The file may be gzipped. Throws InputError.
  Recording read(const std::string& path);

 private:
  std::optional<bool> maximises_;
  std::map<std::string, std::map<std::string, int64_t>> numbers_;  // By knob, then value.
};

}  // namespace kerntune::cli
