#pragma once

#include <cstdint>
#include <string_view>

#include "tuner/kernel/syntax/source_text.h"

namespace kerntune {

enum class TokenKind : uint8_t { name, keyword, integer, real, symbol, line_end, file_end };

struct Token {
  TokenKind kind = TokenKind::line_end;
  std::string_view text;
  size_t offset = 0;
};

// Reads a `.kern` text one token ahead. It drops comments, blank lines, and the line breaks that
// stand inside brackets or after an operator. Every failure is an InputError with a position.
// `source` outlives the lexer and its tokens. A copy reads on by itself, which looks further ahead.
class Lexer {
 public:
  explicit Lexer(const SourceText& source);

  const SourceText& source() const { return *source_; }
  const Token& peek() const { return next_; }
  bool at(std::string_view text) const { return next_.text == text; }
  Token take();
  // Takes the next token if it is `text`.
  bool accept(std::string_view text);
  // `purpose` completes "expected ':' ...".
  Token expect(std::string_view text, std::string_view purpose);
  // `what` completes "expected ...".
  Token expect_name(std::string_view what);
  // Takes the bracket that closes `open`.
  void expect_closing(const Token& open);

  [[noreturn]] void fail(const Token& token, std::string_view cause) const;
  // Fails at the next token with "expected `what`, found ...".
  [[noreturn]] void fail_expected(std::string_view what) const;

 private:
  Token scan();
  void skip_blanks();
  bool line_continues() const;
  Token scan_number();
  Token scan_symbol();
  Token finish(TokenKind kind, size_t start) const;
  char character(size_t ahead = 0) const;

  const SourceText* source_;
  std::string_view text_;
  size_t position_ = 0;
  int open_brackets_ = 0;
  Token next_;
};

}  // namespace kerntune
