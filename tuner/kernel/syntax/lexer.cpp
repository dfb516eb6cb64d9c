#include "tuner/kernel/syntax/lexer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <utility>

#include "tuner/kernel/limits.h"
#include "tuner/kernel/vocabulary.h"

namespace kerntune {
namespace {

constexpr std::array<std::string_view, 8> kLongSymbols{
    "<<", ">>", "//", "==", "!=", "<=", ">=", ":="};
constexpr std::string_view kShortSymbols = "+-*/%<>=,:()[]{}&|^~";

// What other languages allow, and what to write here.
constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kForeignSymbols{{
    {"**", "write pow(x, y)"},
    {"&&", "write 'and'"},
    {"||", "write 'or'"},
    {"!", "write 'not'"},
    {"?", "write where(condition, a, b)"},
    {"+=", "write a reduction such as sum(k < K: ...), or X[i] = X[i] + ... for an inout tensor"},
    {"*=", "write a reduction such as prod(k < K: ...), or X[i] = X[i] * ... for an inout tensor"},
    {"/*", "a comment starts with '#'"},
    {";", "a line break ends a line"},
    {"\\", "a line goes on inside brackets or after an operator"},
}};

std::string describe(const Token& token) {
  if (token.kind == TokenKind::line_end) return "the end of the line";
  if (token.kind == TokenKind::file_end) return "the end of the file";
  return fmt::format("{}'{:.40}'", token.kind == TokenKind::keyword ? "the keyword " : "",
                     token.text);
}

}  // namespace

Lexer::Lexer(const SourceText& source) : source_(&source), text_(source.text()) { next_ = scan(); }

Token Lexer::take() { return std::exchange(next_, scan()); }

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  take();
  return true;
}

Token Lexer::expect(std::string_view text, std::string_view purpose) {
  if (!at(text)) fail_expected(fmt::format("'{}' {}", text, purpose));
  return take();
}

Token Lexer::expect_name(std::string_view what) {
  if (next_.kind != TokenKind::name) fail_expected(what);
  return take();
}

void Lexer::expect_closing(const Token& open) {
  const std::string_view closing = open.text == "(" ? ")" : open.text == "[" ? "]" : "}";
  if (accept(closing)) return;
  fail_expected(fmt::format("'{}' to close the '{}' on line {}", closing, open.text,
                            source_->line_at(open.offset)));
}

void Lexer::fail(const Token& token, std::string_view cause) const {
  source_->fail(token.offset, cause);
}

void Lexer::fail_expected(std::string_view what) const {
  fail(next_, fmt::format("expected {}, found {}{}", what, describe(next_),
                          at("//") ? "; a comment starts with '#'" : ""));
}

Token Lexer::scan() {
  skip_blanks();
  const size_t start = position_;
  if (position_ == text_.size()) return finish(TokenKind::file_end, start);
  if (character() == '\n') {
    ++position_;
    return finish(TokenKind::line_end, start);
  }
  if (is_digit(character()) || (character() == '.' && is_digit(character(1)))) return scan_number();
  if (!is_name_character(character())) return scan_symbol();

  while (is_name_character(character())) ++position_;
  Token word = finish(TokenKind::name, start);
  if (std::ssize(word.text) > kMaxNameLength) {
    fail(word, fmt::format("the name is longer than the limit of {} characters", kMaxNameLength));
  }
  if (is_keyword(word.text)) word.kind = TokenKind::keyword;
  return word;
}

void Lexer::skip_blanks() {
  while (true) {
    const char c = character();
    if (c == '#') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (c == ' ' || c == '\t' || c == '\f' || (c == '\n' && line_continues())) {
      ++position_;
    } else {
      return;
    }
  }
}

// While scanning, next_ is still the token before the one being read.
bool Lexer::line_continues() const {
  if (open_brackets_ > 0 || next_.kind == TokenKind::line_end) return true;
  if (next_.kind == TokenKind::symbol) return !at(")") && !at("]") && !at("}");
  return at("and") || at("or") || at("not");
}

Token Lexer::scan_number() {
  const size_t start = position_;
  const auto skip_digits = [&] {
    while (is_digit(character())) ++position_;
  };
  const bool is_hex = character() == '0' && (character(1) == 'x' || character(1) == 'X') &&
                      std::isxdigit(static_cast<unsigned char>(character(2))) != 0;
  if (is_hex) position_ += 2;
  while (is_hex && std::isxdigit(static_cast<unsigned char>(character())) != 0) ++position_;
  skip_digits();
  const size_t integer_end = position_;
  if (character() == '.' && character(1) == '.')
    source_->fail(start, "malformed number; write a range as in range(1, 8)");
  if (!is_hex && character() == '.') {
    ++position_;
    skip_digits();
  }
  if (character() == 'e' || character() == 'E') {
    const size_t first_digit = character(1) == '+' || character(1) == '-' ? 2 : 1;
    if (is_digit(character(first_digit))) {
      position_ += first_digit;
      skip_digits();
    }
  }
  if (is_name_character(character()) || character() == '.') {
    source_->fail(start, "malformed number; write it as in 12, 0xff, 0.5 or 1e-5, with no suffix");
  }
  return finish(position_ == integer_end ? TokenKind::integer : TokenKind::real, start);
}

Token Lexer::scan_symbol() {
  const size_t start = position_;
  const std::string_view rest = text_.substr(start);
  if (std::ranges::find(kLongSymbols, rest.substr(0, 2)) != kLongSymbols.end()) {
    position_ += 2;
    return finish(TokenKind::symbol, start);
  }
  for (const auto& [symbol, hint] : kForeignSymbols) {
    if (!rest.starts_with(symbol)) continue;
    source_->fail(start, fmt::format("unexpected '{}'; {}", symbol, hint));
  }
  const char c = rest[0];
  if (kShortSymbols.find(c) == std::string_view::npos) {
    const bool is_ascii = static_cast<unsigned char>(c) < 0x80;
    source_->fail(start, fmt::format("unexpected {}{}", source_->describe_character(start),
                                     is_ascii ? "" : "; only comments may hold non-ASCII text"));
  }
  if (c == '(' || c == '[') ++open_brackets_;
  if (c == ')' || c == ']') --open_brackets_;
  ++position_;
  return finish(TokenKind::symbol, start);
}

Token Lexer::finish(TokenKind kind, size_t start) const {
  return {kind, text_.substr(start, position_ - start), start};
}

char Lexer::character(size_t ahead) const {
  return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\0';
}

}  // namespace kerntune
