#include "tuner/base/printable.h"

#include <fmt/format.h>

#include <array>
#include <bit>

namespace kerntune {
namespace {

// The bytes of the first character, or 0 if it is a control or is malformed.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t length = std::countl_one(lead);
  if (length == 0) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const unsigned char next : text.substr(1, length - 1)) {
    if (std::countl_one(next) != 1) return 0;
    code = code << 6 | (next & 0x3fU);
  }
  // Lower codes have a shorter spelling, or are the controls from 0x80 on.
  constexpr std::array<char32_t, 3> kLowest{0xa0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= kLowest[length - 2] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

std::string escape_all_but(std::string_view kept, std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = kept.find(text[0]) != std::string_view::npos ? 1 : printable_length(text);
    result += text.substr(0, length);
    if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) { return escape_all_but("", text); }

std::string printable_lines(std::string_view text) { return escape_all_but("\n\t", text); }

std::string shown_message(std::string_view text) {
  return printable_lines(text.substr(0, 64 << 10));
}

}  // namespace kerntune
