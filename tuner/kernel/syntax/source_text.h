#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace kerntune {

// A text file that a user wrote, decoded so that parsers need not care which editor saved it.
class SourceText {
 public:
  // Drops a byte-order mark, turns UTF-16 that has one into UTF-8, and turns CRLF and a lone CR
  // into LF. Throws InputError if `bytes` holds a NUL or is longer than kMaxFileBytes (limits.h).
  SourceText(std::string_view bytes, std::string_view file_name);

  const std::string& text() const { return text_; }

  // The line, counted from 1, that holds byte `offset` of text().
  size_t line_at(size_t offset) const;

  // Throws InputError: `file:line:column: error: cause`, the line, and a caret under byte `offset`
  // of text(). Columns count characters. An offset past the end means the end.
  [[noreturn]] void fail(size_t offset, std::string_view cause) const;

  // Names the character at `offset` for an error: "'$'", "U+00A0 (non-breaking space)".
  std::string describe_character(size_t offset) const;

 private:
  std::string file_name_;
  std::string text_;
};

// Whether the message starts with a place, as those of SourceText::fail() do.
bool has_place(std::string_view message);

}  // namespace kerntune
