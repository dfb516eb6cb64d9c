#include "tuner/kernel/syntax/source_text.h"

#include <fmt/format.h>
#include <utf8.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tuner/base/error.h"
#include "tuner/base/printable.h"
#include "tuner/kernel/limits.h"

namespace kerntune {
namespace {

// Throws utf8::exception for UTF-16 with half a character.
std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return std::string(bytes.substr(3));
  const bool big_endian = bytes.starts_with("\xFE\xFF");
  if (!big_endian && !bytes.starts_with("\xFF\xFE")) return std::string(bytes);
  if (bytes.size() % 2 != 0) throw utf8::not_enough_room();
  std::u16string units;
  for (size_t at = 2; at < bytes.size(); at += 2) {
    const uint8_t first = bytes[at], second = bytes[at + 1];
    units += static_cast<char16_t>(big_endian ? first << 8 | second : second << 8 | first);
  }
  return utf8::utf16to8(units);
}

std::string with_unix_line_ends(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") result += text[i] == '\r' ? '\n' : text[i];
  }
  return result;
}

// `line` with a caret under character `column`, counted from 0. A long line is clipped around it.
std::string excerpt(std::string_view line, size_t column) {
  constexpr size_t kWidth = 160;
  const size_t first = column < kWidth * 3 / 4 ? 0 : column - kWidth / 2;
  std::string shown = first > 0 ? "..." : "";
  std::string indent(shown.size(), ' ');
  for (size_t at = 0; !line.empty() && at < first + kWidth; ++at) {
    const Utf8Character next = first_character(line);
    const bool is_tab = line[0] == '\t';
    if (at >= first) shown += next.is_printable() || is_tab ? line.substr(0, next.bytes) : "\uFFFD";
    if (at >= first && at < column) indent += is_tab ? '\t' : ' ';
    line.remove_prefix(next.bytes);
  }
  return fmt::format("{}{}\n{}^", shown, line.empty() ? "" : "...", indent);
}

}  // namespace

SourceText::SourceText(std::string_view bytes, std::string_view file_name) : file_name_(file_name) {
  if (std::ssize(bytes) > kMaxFileBytes) {
    fail(0, fmt::format("the file is larger than the limit of {} MiB", kMaxFileBytes >> 20));
  }
  try {
    text_ = with_unix_line_ends(to_utf8(bytes));
  } catch (const utf8::exception&) {
    fail(0, "the file starts as UTF-16, but is damaged or cut short; save it again as UTF-8");
  }
  if (const size_t nul = text_.find('\0'); nul != std::string::npos) {
    fail(nul, "NUL byte: the file is binary, UTF-32, or UTF-16 with no byte-order mark; use UTF-8");
  }
}

size_t SourceText::line_at(size_t offset) const {
  return 1 + std::ranges::count(std::string_view(text_).substr(0, offset), '\n');
}

void SourceText::fail(size_t offset, std::string_view cause) const {
  const std::string_view text = text_;
  // The end of a file is shown at the end of its last line, with or without a last line break.
  if (offset >= text.size()) offset = text.size() - (text.ends_with('\n') ? 1 : 0);
  const size_t start = text.substr(0, offset).rfind('\n') + 1;
  const std::string_view line = text.substr(start, text.find('\n', start) - start);
  size_t column = 0;
  for (size_t at = start; at < offset; at += first_character(text.substr(at)).bytes) ++column;
  throw InputError(fmt::format("{}:{}:{}: error: {}\n{}", file_name_, line_at(offset), column + 1,
                               cause, excerpt(line, column)));
}

bool has_place(std::string_view message) {
  return message.find(": error: ") != std::string_view::npos;
}

std::string SourceText::describe_character(size_t offset) const {
  // What word processors and web pages put in place of ASCII.
  static constexpr std::array<std::pair<char32_t, std::string_view>, 16> kLookalikes{{
      {0x00A0, "non-breaking space"},
      {0x00D7, "multiplication sign"},
      {0x2009, "thin space"},
      {0x200B, "zero-width space"},
      {0x2010, "typographic hyphen"},
      {0x2013, "en dash"},
      {0x2014, "em dash"},
      {0x2018, "curly quote"},
      {0x2019, "curly quote"},
      {0x201C, "curly quote"},
      {0x201D, "curly quote"},
      {0x202F, "narrow non-breaking space"},
      {0x2212, "typographic minus sign"},
      {0x221E, "infinity sign"},
      {0x3000, "ideographic space"},
      {0xFEFF, "byte-order mark"},
  }};
  if (offset >= text_.size()) return "the end of the file";
  const std::optional<char32_t> found =
      first_character(std::string_view(text_).substr(offset)).code;
  if (!found) {
    return fmt::format("byte 0x{:02X} (not UTF-8)", static_cast<unsigned char>(text_[offset]));
  }
  if (*found >= ' ' && *found < 0x7F) return fmt::format("'{}'", text_[offset]);
  std::string description = fmt::format("U+{:04X}", static_cast<uint32_t>(*found));
  for (const auto& [code, name] : kLookalikes) {
    if (code == *found) description += fmt::format(" ({})", name);
  }
  return description;
}

}  // namespace kerntune
