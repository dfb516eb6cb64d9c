#pragma once

#include <memory>

#include "worker/device/backend.h"

namespace kerntune {

// Adds run-time sizes to a back end that knows only fixed ones. A candidate is timed at one point
// of the ranges. If it could be served, it is then checked at others.
std::unique_ptr<Backend> with_run_time_sizes(std::unique_ptr<Backend> fixed);

}  // namespace kerntune
