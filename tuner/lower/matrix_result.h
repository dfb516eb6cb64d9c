#pragma once

#include "tuner/lower/matrix_tile.h"
#include "tuner/lower/stage_result.h"

namespace kerntune {

// Delivers the sums of a warp's tile. All of its threads must reach these statements.
Block deliver_matrices(const MatrixLayout& layout, const StageResult& result);

}  // namespace kerntune
