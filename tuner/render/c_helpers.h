#pragma once

#include <string>
#include <string_view>

#include "tuner/render/c_prelude.h"

namespace kerntune {

// The C text of a helper function for `type`, with these placeholders:
//   $F its name          $V the type           $S one lane of it      $N its lanes, $B its bits
//   $I, $U integers of its shape               $M its mask: -1 or 0 in each lane
//   $W, $X its bits as i32 or f32 lanes        $Y "256" for 256 bits
//   $(floor): a function of libm, for a scalar
//   ${u16} or ${select.u32}: another type or helper with the same lanes
std::string c_helper_pattern(std::string_view name, const CType& type);

}  // namespace kerntune
