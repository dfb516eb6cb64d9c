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

class Reader : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit Reader(const SourceText& source) : source_(source), input_(source.text()) {}

  JsonValue read() {
    nlohmann::json::sax_parse(input_, this, nlohmann::json::input_format_t::json, /*strict=*/true,
                              /*ignore_comments=*/true);
    return std::move(open_.front().value.items.front());
  }

  bool start_object(size_t /*size*/) override { return open(JsonValue::Kind::object); }
  bool start_array(size_t /*size*/) override { return open(JsonValue::Kind::list); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  // No name, path or number in these files starts or ends with a blank on purpose.
  bool key(std::string& name) override {
    name = std::string(trimmed(name));
    Container& object = open_.back();
    if (!object.keys.insert(name).second) {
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

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    source_.fail(position - 1, "not valid JSON: " + cause_of(error, position - 1));
  }

 private:
  struct Container {
    JsonValue value;
    std::set<std::string> keys{};
    std::string next_key{};
    size_t next_key_offset = 0;
  };

  std::string cause_of(const nlohmann::json::exception& error, size_t at) const {
    // The library's own prefix holds an error code and a position in bytes.
    std::string_view cause = error.what();
    if (const size_t dash = cause.find(" - "); dash != std::string_view::npos) {
      cause.remove_prefix(dash + 3);
    }
    const std::string& text = source_.text();
    const char found = at < text.size() ? text[at] : '\0';
    if (cause.starts_with("invalid literal")) {
      if (found == '#') return "a comment starts with //, not #";
      return fmt::format("unexpected {}; names and text go in plain double quotes",
                         source_.describe_character(at));
    }
    if ((found == ']' || found == '}') && at > 0) {
      const size_t before = text.find_last_not_of(" \t\n", at - 1);
      if (before != std::string::npos && text[before] == ',') {
        return fmt::format("remove the comma before this '{}'", found);
      }
    }
    return std::string(cause.substr(0, cause.find("; last read")));
  }

  bool open(JsonValue::Kind kind) {
    if (open_.size() > kDeepestNesting) source_.fail(offset(), "this is nested too deeply");
    open_.push_back({{kind, offset()}});
    return true;
  }

  bool close() {
    JsonValue value = std::move(open_.back().value);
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
  std::istringstream input_;
  std::vector<Container> open_{1};  // The first holds the whole document.
};

}  // namespace

std::optional<int64_t> JsonValue::as_integer() const {
  if (kind == Kind::number && number == std::trunc(number) && std::abs(number) < 0x1p53) {
    return static_cast<int64_t>(number);
  }
  if (kind != Kind::string) return std::nullopt;
  const char* end = text.data() + text.size();
  // Not a float: "1.024" in quotes may be a thousand and twenty-four.
  int64_t value = 0;
  const auto parsed = std::from_chars(text.data(), end, value);
  return parsed.ec == std::errc() && parsed.ptr == end ? std::optional(value) : std::nullopt;
}

JsonValue parse_json(const SourceText& source) { return Reader(source).read(); }

}  // namespace kerntune
