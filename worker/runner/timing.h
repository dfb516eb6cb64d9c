#pragma once

#include "worker/runner/workspace.h"

namespace kerntune::runner {

// Times a candidate on the random data set, and gives a low quantile of its runs.
Timed time_candidate(Workspace& workspace, const Time& request);

}  // namespace kerntune::runner
