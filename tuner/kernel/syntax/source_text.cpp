#include "tuner/kernel/syntax/source_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tuner/base/error.h"
#include "tuner/kernel/limits.h"

namespace kerntune {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

struct Character {
  char32_t code = kReplacement;
  size_t bytes = 1;

  bool is_invalid() const { return code == kReplacement && bytes == 1; }
};

// The character that starts the non-empty `text`. A byte that is not UTF-8 stands alone.
Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t bytes = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC2 || lead > 0xF4 || bytes > text.size()) return {};
  char32_t code = lead & (0x7F >> bytes);
  for (size_t i = 1; i < bytes; ++i) {
    if ((text[i] & 0xC0) != 0x80) return {};
    code = code << 6 | (text[i] & 0x3F);
  }
  const bool overlong = code < (bytes == 4 ? 0x10000 : bytes == 3 ? 0x800 : 0x80);
  if (overlong || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return {};
  return {code, bytes};
}

void append_utf8(std::string& text, char32_t code) {
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  const unsigned marker = tail == 0 ? 0 : 0xFF80U >> tail;
  text += static_cast<char>(marker | code >> 6 * tail);
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) return kReplacement;
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(text, code);
  }
  return text;
}

std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return std::string(bytes.substr(3));
  if (bytes.starts_with("\xFF\xFE")) return from_utf16(bytes.substr(2), false);
  if (bytes.starts_with("\xFE\xFF")) return from_utf16(bytes.substr(2), true);
  return std::string(bytes);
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
    const auto [code, bytes] = first_character(line);
    line.remove_prefix(bytes);
    if (at < first) continue;
    const bool control = (code < ' ' && code != '\t') || (code >= 0x7F && code < 0xA0);
    append_utf8(shown, control ? kReplacement : code);
    if (at < column) indent += code == '\t' ? '\t' : ' ';
  }
  return fmt::format("{}{}\n{}^", shown, line.empty() ? "" : "...", indent);
}

}  // namespace

SourceText::SourceText(std::string_view bytes, std::string_view file_name) : file_name_(file_name) {
  if (std::ssize(bytes) > kMaxFileBytes) {
    throw InputError(fmt::format("{}:1:1: error: the file is larger than the limit of {} MiB",
                                 file_name, kMaxFileBytes >> 20));
  }
  text_ = with_unix_line_ends(to_utf8(bytes));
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
  const Character character = first_character(std::string_view(text_).substr(offset));
  if (character.is_invalid()) {
    return fmt::format("byte 0x{:02X} (not UTF-8)", static_cast<unsigned char>(text_[offset]));
  }
  if (character.code >= ' ' && character.code < 0x7F) return fmt::format("'{}'", text_[offset]);
  std::string description = fmt::format("U+{:04X}", static_cast<uint32_t>(character.code));
  for (const auto& [code, name] : kLookalikes) {
    if (code == character.code) description += fmt::format(" ({})", name);
  }
  return description;
}

}  // namespace kerntune
