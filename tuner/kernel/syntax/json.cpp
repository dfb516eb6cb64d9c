#include "tuner/kernel/syntax/json.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "tuner/base/text.h"

namespace kerntune {
namespace {

constexpr size_t kDeepestNesting = 16;
constexpr int kNumberOverflow = 406;  // The id of nlohmann's exception.

// The text that the parser read last starts with a string or a number, and may go on past it.
bool ends_in_quotes(std::string_view token) {
  if (!token.starts_with('"')) return false;
  size_t at = 1;
  while (at < token.size() && token[at] != '"') at += token[at] == '\\' ? 2 : 1;
  return at >= token.size();
}

class JsonTreeBuilder : public nlohmann::json_sax<nlohmann::json> {
 public:
  JsonTreeBuilder(const SourceText& source, bool is_sequence)
      : source_(source), is_sequence_(is_sequence), input_(source.text()) {}

  std::vector<JsonValue> read() {
    while (!(input_ >> std::ws).eof()) {
      start_ = input_.tellg();
      nlohmann::json::sax_parse(input_, this, nlohmann::json::input_format_t::json,
                                /*strict=*/!is_sequence_, /*ignore_comments=*/!is_sequence_);
    }
    return std::move(open_.front().value.items);
  }

  bool start_object(size_t /*size*/) override { return open(JsonValue::Kind::object); }
  bool start_array(size_t /*size*/) override { return open(JsonValue::Kind::list); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  // No name, path or number in these files starts or ends with a blank on purpose.
  bool key(std::string& name) override {
    name = std::string(trimmed(name));
    Container& object = open_.back();
    if (!is_sequence_ && !object.keys.insert(name).second) {
      source_.fail(offset(), fmt::format("'{}' is given twice", name));
    }
    object.next_key = name;
    object.next_key_offset = offset();
    return true;
  }

  bool null() override { return add({JsonValue::Kind::null, offset()}); }
  bool boolean(bool value) override {
    return add({JsonValue::Kind::boolean, offset(), value ? 1.0 : 0.0});
  }
  bool number_integer(int64_t value) override { return add_number(static_cast<double>(value)); }
  bool number_unsigned(uint64_t value) override { return add_number(static_cast<double>(value)); }
  bool number_float(double value, const std::string& /*text*/) override {
    return add_number(value);
  }
  bool string(std::string& text) override {
    return add({JsonValue::Kind::string, offset(), 0, std::string(trimmed(text))});
  }
  bool binary(binary_t& /*bytes*/) override { return null(); }

  bool parse_error(size_t position, const std::string& token,
                   const nlohmann::json::exception& error) override {
    const size_t at = start_ + position - 1;
    if (error.id == kNumberOverflow) {
      source_.fail(at, is_sequence_ ? "this number is too large; infinity is written \"Infinity\""
                                    : "this number is too large");
    }
    source_.fail(at, (is_sequence_ ? "syntax error: " : "not valid JSON: ") + cause_of(token, at));
  }

 private:
  struct Container {
    JsonValue value;
    std::set<std::string> keys{};
    std::string next_key{};
    size_t next_key_offset = 0;
  };

  // `at` is the last character of the token that does not fit, or the first that fits no token.
  std::string cause_of(const std::string& token, size_t at) const {
    const std::string& text = source_.text();
    if (at >= text.size()) return "it ends too soon; close every bracket and quote";
    const char found = text[at];
    const std::string unexpected = "unexpected " + source_.describe_character(at);
    if (ends_in_quotes(token)) {
      if (found == '\n') return "the closing quote is missing";
      return unexpected + R"( in quotes; a backslash is written \\, and a tab \t)";
    }
    if (found == '#' || found == '/') {
      return is_sequence_ ? "this file takes no comments" : "a comment starts with //";
    }
    const size_t before = text.find_last_not_of(" \t\n", at - 1);
    if ((found == ']' || found == '}') && before < at && text[before] == ',') {
      return fmt::format("remove the comma before this '{}'", found);
    }
    const bool is_value = nlohmann::json::accept(token) && token.ends_with(found);
    if (is_value || std::string_view("{}[],:").find(found) != std::string_view::npos) {
      return fmt::format("unexpected {}; check the commas, colons and brackets before it",
                         is_value ? "value" : source_.describe_character(at));
    }
    return unexpected + "; names and text go in plain double quotes";
  }

  bool open(JsonValue::Kind kind) {
    if (open_.size() > kDeepestNesting) {
      source_.fail(offset(),
                   is_sequence_
                       ? fmt::format("the JSON nests deeper than the limit of {}", kDeepestNesting)
                       : "this is nested too deeply");
    }
    open_.push_back({{kind, offset()}});
    return true;
  }

  bool close() {
    JsonValue value = std::move(open_.back().value);
    value.end = offset() + 1;
    open_.pop_back();
    return add(std::move(value));
  }

  bool add(JsonValue value) {
    Container& parent = open_.back();
    value.key = parent.next_key;
    value.key_offset = parent.next_key_offset;
    parent.value.items.push_back(std::move(value));
    return true;
  }

  // The parser has read one character past a number.
  bool add_number(double value) {
    return add(
        {JsonValue::Kind::number, source_.text().find_last_of("0123456789", offset()), value});
  }

  // Of the last character that was read.
  size_t offset() {
    return input_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in) - std::streamoff{1};
  }

  const SourceText& source_;
  bool is_sequence_;
  std::istringstream input_;
  size_t start_ = 0;                // Of the value that is being read.
  std::vector<Container> open_{1};  // The first holds the whole document.
};

}  // namespace

std::optional<int64_t> JsonValue::as_integer() const {
  if (kind == Kind::number && number == std::trunc(number) && std::abs(number) < 0x1p53) {
    return static_cast<int64_t>(number);
  }
  if (kind != Kind::string) return std::nullopt;
  const char* last = text.data() + text.size();
  // Not a float: "1.024" in quotes may be a thousand and twenty-four.
  int64_t value = 0;
  const auto parsed = std::from_chars(text.data(), last, value);
  return parsed.ec == std::errc() && parsed.ptr == last ? std::optional(value) : std::nullopt;
}

JsonValue parse_json(const SourceText& source, std::string_view example) {
  std::vector<JsonValue> values = JsonTreeBuilder(source, /*is_sequence=*/false).read();
  if (values.empty()) source.fail(0, fmt::format("the file is empty; {}", example));
  return std::move(values.front());
}

std::vector<JsonValue> parse_json_sequence(const SourceText& source) {
  return JsonTreeBuilder(source, /*is_sequence=*/true).read();
}

}  // namespace kerntune
