// Text from outside, made safe for a terminal or a log.
#pragma once

#include <string>
#include <string_view>

namespace kerntune {

// With each control character, and each byte that is not UTF-8, spelled out: "\x1b", "\x0a".
std::string printable(std::string_view text);
// The same for a compiler's output and the like, which keeps its line breaks and tabs.
std::string printable_lines(std::string_view text);
// The same, of no more than the first 64 KiB.
std::string shown_message(std::string_view text);

}  // namespace kerntune
