// Formulas, the kind of Tunable that is written in the kernel language. These functions lead from a
// Kernel through its pipeline, schedule and loop nest to its program.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tuner/kernel/kernel.h"
#include "tuner/tunable/tunable.h"

namespace kerntune {

inline std::vector<Tunable> tunables_of(const std::vector<Kernel>& kernels) {
  return {kernels.begin(), kernels.end()};
}

// Lowers and renders a schedule in the positional spelling. Throws InputError if it is illegal.
Program generate(const Kernel& kernel, const Target& target, std::string_view schedule);

// From the positional spelling to the kernel's own names.
std::string named_schedule(const Kernel& kernel, std::string_view schedule);
// The reverse. Throws InputError if the text is not a schedule of this kernel.
std::string positional_schedule(const Kernel& kernel, std::string_view schedule);

Likeness likeness_of(const Kernel& kernel);

// What `explain` shows of a kernel, in the named spelling.
struct Explanation {
  struct Pass {
    std::string name;
    std::string loop_nest;  // After the pass.
  };
  std::vector<Knob> knobs;
  std::vector<Pass> passes;
  std::string tensor_cores;  // On a GPU, a line for each stage that reduces.
};

// `space` is named and `schedule` positional.
Explanation explain(const Kernel& kernel, const Target& target, const KnobChoices& space,
                    std::string_view schedule, std::string_view named_space = {});

}  // namespace kerntune
