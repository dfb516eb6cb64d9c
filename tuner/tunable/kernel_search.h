// The tuner as the server and the command line see it: kernels in, candidates out.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/kernel/kernel.h"
#include "tuner/render/program.h"
#include "tuner/search/knobs.h"
#include "tuner/search/measurement.h"
#include "tuner/search/strategy.h"
#include "tuner/target/target.h"

namespace kerntune {

// Knobs and schedules here are in the named spelling.
struct SearchOptions {
  std::string strategy;  // As for make_strategy().
  uint64_t seed = 0;
  KnobChoices space;          // A knob that is not named keeps its default range.
  std::string schedule;       // If not empty, the only candidate.
  std::string named_space{};  // One of space_names(), or empty for the default. `space` narrows it.
  bool operator==(const SearchOptions&) const = default;
};

// The built-in spaces other than the default: "kopt".
std::vector<std::string_view> space_names();

// A schedule and the knob values that gave it, in the positional spelling. For one kernel and
// target, the schedule's text identifies a candidate.
struct Candidate {
  std::string schedule;
  KnobValues config;
};

// The search for one kernel's best schedule on one target. Not thread-safe.
class KernelSearch {
 public:
  // Throws InputError for an unknown strategy or knob, a space with no legal schedule, or a forced
  // schedule that is malformed or illegal. Takes a few milliseconds.
  KernelSearch(const Kernel& kernel, const Target& target, const SearchOptions& options);
  KernelSearch(KernelSearch&&) noexcept;
  KernelSearch& operator=(KernelSearch&&) noexcept;
  ~KernelSearch();

  // Identifies the set of schedules searched, blind to names, strategy and seed.
  std::string space_key() const;
  // The heuristic's schedule. It may lie outside a narrowed space.
  Candidate baseline() const;
  // Whether the candidate, from this search or an earlier one, is a point of this space.
  bool contains(const Candidate& candidate) const;

  // These two are as Strategy's. Knobs are positional.
  void prime(const std::vector<PastSearch>& searches);
  void set_progress(double fraction);
  // A candidate that has been neither asked for nor told. Empty once the space is used up.
  std::optional<Candidate> ask();
  // Takes results in any order, also the baseline's and those of stored trials.
  void tell(const Candidate& candidate, const Measurement& measurement);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The kernel's knobs with their default values, in the named spelling.
std::vector<Knob> default_knobs(const Kernel& kernel, const Target& target);

// Lowers and renders a schedule in the positional spelling. Throws InputError if it is illegal.
Program generate(const Kernel& kernel, const Target& target, std::string_view schedule);

// A candidate from elsewhere, in its one spelling. Throws InputError if it is malformed or illegal.
Candidate checked_candidate(const Kernel& kernel, const Target& target, const Candidate& candidate);

// From the positional spelling to the kernel's own names.
std::string named_schedule(const Kernel& kernel, std::string_view schedule);
KnobValues named_config(const Kernel& kernel, const KnobValues& config);
Candidate named_candidate(const Kernel& kernel, const Candidate& candidate);
// The reverse. Throws InputError if the text is not a schedule of this kernel.
std::string positional_schedule(const Kernel& kernel, std::string_view schedule);

// What `explain` shows of a kernel, in the named spelling.
struct Explanation {
  struct Pass {
    std::string name;
    std::string loop_nest;  // After the pass.
  };
  std::vector<Knob> knobs;
  std::vector<Pass> passes;
};

// `space` is named and `schedule` positional.
Explanation explain(const Kernel& kernel, const Target& target, const KnobChoices& space,
                    std::string_view schedule, std::string_view named_space = {});

}  // namespace kerntune
