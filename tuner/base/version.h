#pragma once

#include <string_view>

namespace kerntune {

// The release, such as "0.1.0".
std::string_view version();

}  // namespace kerntune
