#pragma once

#include <string>
#include <string_view>

namespace kerntune {

// The SHA-256 of `bytes` as 64 lower-case hex digits.
std::string sha256_hex(std::string_view bytes);

}  // namespace kerntune
