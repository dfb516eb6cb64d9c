#include "tuner/base/printable.h"

#include <fmt/format.h>
#include <utf8.h>

namespace kerntune {
namespace {

std::string escape_all_but(std::string_view kept, std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const Utf8Character first = first_character(text);
    const bool is_kept = first.is_printable() || kept.find(text[0]) != std::string_view::npos;
    result += is_kept ? std::string(text.substr(0, first.bytes))
                      : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(is_kept ? first.bytes : 1);
  }
  return result;
}

}  // namespace

Utf8Character first_character(std::string_view text) {
  const std::string_view head = text.substr(0, 4);
  if (utf8::find_invalid(head) == 0) return {};
  const char* end = head.data();
  const char32_t code = utf8::unchecked::next(end);
  return {code, static_cast<size_t>(end - head.data())};
}

std::string printable(std::string_view text) { return escape_all_but("", text); }

std::string printable_lines(std::string_view text) { return escape_all_but("\n\t", text); }

std::string shown_message(std::string_view text) {
  return printable_lines(text.substr(0, 64 << 10));
}

}  // namespace kerntune
