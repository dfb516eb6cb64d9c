#pragma once

#include "worker/runner/candidate.h"

namespace kerntune::runner {

// Times a candidate on the random data set, and gives a low quantile of its runs.
Timed time_candidate(const Candidate& candidate, Workspace& workspace, const Time& request);

}  // namespace kerntune::runner
