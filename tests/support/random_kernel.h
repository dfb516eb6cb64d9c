#pragma once

#include <string>

#include "tuner/base/random.h"

namespace kerntune {

// The text of one small, valid kernel named `random`, drawn from the whole language. About half
// are contractions or convolutions. No statement runs more than about 200,000 inner iterations.
// With inputs in their declared ranges every stored value is finite, and nothing that rounding
// can change reaches a comparison, `floor`, an index or an integer.
std::string random_kernel_text(Random& random);

}  // namespace kerntune
