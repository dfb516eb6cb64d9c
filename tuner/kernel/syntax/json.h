// JSON that people write. Unlike a parsed document, it keeps positions for error messages.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tuner/kernel/syntax/source_text.h"

namespace kerntune {

struct JsonValue {
  enum class Kind : uint8_t { null, boolean, number, string, list, object };

  Kind kind = Kind::null;
  size_t offset = 0;  // In the source: its opening bracket, or else its end.
  double number = 0;  // Also of a boolean.
  std::string text{};
  std::vector<JsonValue> items{};  // Of a list, or an object's members in order.
  std::string key{};               // If it is a member.
  size_t key_offset = 0;
  size_t end = 0;  // Of a list or an object: just past its closing bracket.

  // A list's items. Any other value stands for a list of itself.
  std::span<const JsonValue> as_list() const {
    return kind == Kind::list ? std::span(items) : std::span(this, 1);
  }
  // Empty unless it is a whole number, bare or in quotes.
  std::optional<int64_t> as_integer() const;
};

// Comments are allowed, and blanks around a string or key are dropped. Throws InputError, with the
// place, for bad syntax, a repeated key or absurdly deep nesting. For an empty file, the error
// shows the `example`.
JsonValue parse_json(const SourceText& source, std::string_view example);

// Any number of values, one after another, as programs write them. It takes no comments, and leaves
// repeated keys to the caller.
std::vector<JsonValue> parse_json_sequence(const SourceText& source);

}  // namespace kerntune
