#pragma once

#include "tuner/source/solver.h"
#include "tuner/tunable/tunable.h"

namespace kerntune {

// A source kernel's parameters as knobs. A knob's values are its parameter's if those are all
// whole and not negative, and otherwise their ranks, since knobs hold only such numbers.
class SourceKnobs {
 public:
  // The kernel must outlive it.
  explicit SourceKnobs(const SourceKernel& kernel);

  Candidate candidate(const Configuration& configuration) const;
  // Of those of the settings that are among the parameters' values.
  KnobValues numbers_for(const std::map<std::string, std::string>& settings) const;
  // The configurations that meet the conditions and that the target can launch, as narrowed by
  // `space`. It refers to this object. Throws InputError if it finds none.
  CandidateSpace candidates(const Target& target, const KnobChoices& space,
                            const Configuration& baseline) const;

 private:
  class Grid;

  const SourceKernel& kernel_;
  std::vector<std::vector<int64_t>> numbers_;  // By parameter, and then by value.
};

}  // namespace kerntune
