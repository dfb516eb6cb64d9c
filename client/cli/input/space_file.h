#pragma once

#include <string>
#include <string_view>

#include "tuner/search/knobs.h"

namespace kerntune::cli {

// Reads a `--space` file's raw bytes: a JSON object from knob to a list of whole numbers. It also
// takes comments, one number in place of a list, numbers in quotes, and true and false. Values come
// out ascending and without repeats. Throws InputError with `file_name:line:column`.
KnobChoices parse_space(std::string_view bytes, std::string_view file_name);

// The same from a path. An empty path gives no choices, which is the default space.
KnobChoices read_space(const std::string& path);

}  // namespace kerntune::cli
