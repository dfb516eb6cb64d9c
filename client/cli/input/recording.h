// Reads the cache files of Kernel Tuner (https://github.com/KernelTuner/kernel_tuner).
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tuner/search/warm_start.h"

namespace kerntune::cli {

struct Recording {
  PastSearch trials;              // Never empty.
  std::vector<std::string> keys;  // The file's, for each trial.
};

// Knobs hold integers, so other values are numbered. Files that one reader reads agree on the
// numbers.
class RecordingReader {
 public:
  // The file may be gzipped. Throws InputError.
  Recording read(const std::string& path);

 private:
  std::map<std::string, std::map<std::string, int64_t>> numbers_;  // By knob, then value.
};

}  // namespace kerntune::cli
