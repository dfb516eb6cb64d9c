#pragma once

#include <string>
#include <string_view>

namespace kerntune {

// The SHA-256 of `bytes` as 64 lower-case hex digits.
std::string sha256_hex(std::string_view bytes);
// The same of a file, which need not fit in memory. Throws Error if it cannot be read.
std::string sha256_of_file(const std::string& path);
// Whether the text has that form.
bool is_sha256(std::string_view text);

}  // namespace kerntune
