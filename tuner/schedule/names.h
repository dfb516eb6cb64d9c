#pragma once

#include <map>
#include <string>
#include <vector>

#include "tuner/pipeline/pipeline.h"

namespace kerntune {

// How schedules and knobs spell a kernel's tensors and axes. The cache is blind to names, so it
// holds the positional spelling; people read and write the named one.
enum class Spelling : uint8_t { named, positional };

// Gives a name as it is the first time, and then as `c.2`, `c.3` and so on.
class UniqueNames {
 public:
  std::string take(const std::string& name) {
    const int uses = ++uses_[name];
    return uses == 1 ? name : name + "." + std::to_string(uses);
  }

 private:
  std::map<std::string, int> uses_;
};

// What schedules and knobs call a stage and its parts. In the named spelling, a name that a
// statement uses more than once is `c`, then `c.2`.
struct StageNames {
  std::string label;
  std::string knob_prefix;
  std::string knob_suffix;  // For a knob of the whole stage: ".2" in the stage "Y.2".
  std::vector<std::string> axes;
  std::vector<std::string> operands;  // Each after the first tensor that it reads.
};

std::vector<StageNames> stage_names(const Pipeline& pipeline, Spelling spelling);

}  // namespace kerntune
