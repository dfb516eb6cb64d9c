// Text from outside, made safe for a terminal or a log.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kerntune {

struct Utf8Character {
  std::optional<char32_t> code;  // Empty for a byte that is not UTF-8, which stands alone.
  size_t bytes = 1;

  bool is_printable() const { return code >= U' ' && (code < U'\x7f' || code >= U'\xa0'); }
};

// `text` must not be empty.
Utf8Character first_character(std::string_view text);

// With each control character, and each byte that is not UTF-8, spelled out: "\x1b", "\x0a".
std::string printable(std::string_view text);
// The same for a compiler's output and the like, which keeps its line breaks and tabs.
std::string printable_lines(std::string_view text);
// The same, of no more than the first 64 KiB.
std::string shown_message(std::string_view text);

}  // namespace kerntune
