#pragma once

#include "proto/status.h"
#include "server/page/html.h"

namespace kerntune::page {

// The workers, and the jobs with the unfinished ones first.
Html farm_view(const FarmStatus& status);

}  // namespace kerntune::page
