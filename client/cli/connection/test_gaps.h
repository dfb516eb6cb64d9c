#pragma once

#include "client/cli/input/workload.h"

namespace kerntune::cli {

// Warns of each condition that a worker's test data will drive only one way.
void warn_of_test_gaps(const Workload& workload);

}  // namespace kerntune::cli
