#include "client/cli/space_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <sstream>

#include "client/cli/files.h"
#include "tuner/kernel/source_text.h"

namespace kerntune::cli {
namespace {

constexpr std::string_view kExample = R"({"upcast.i": [2, 4]})";

// Takes the parser's events one by one, because a parsed document keeps neither positions nor
// repeated names.
class SpaceReader : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit SpaceReader(const SourceText& source) : source_(source), input_(source.text()) {}

  KnobChoices read() {
    nlohmann::json::sax_parse(input_, this, nlohmann::json::input_format_t::json, /*strict=*/true,
                              /*ignore_comments=*/true);
    for (auto& [knob, values] : choices_) {
      std::ranges::sort(values);
      values.erase(std::unique(values.begin(), values.end()), values.end());
    }
    return choices_;
  }

  bool start_object(size_t /*size*/) override {
    if (in_object_) fail_value();
    return in_object_ = true;
  }
  bool key(std::string& name) override {
    if (!choices_.try_emplace(name).second) fail(fmt::format("knob '{}' is given twice", name));
    knob_ = name;
    return true;
  }
  bool end_object() override { return true; }

  bool start_array(size_t /*size*/) override {
    if (!in_object_ || in_list_) fail_value();
    return in_list_ = true;
  }
  bool end_array() override {
    if (choices_[knob_].empty()) {
      fail(fmt::format("knob '{}' has no values; leave it out to keep its default range", knob_));
    }
    in_list_ = false;
    return true;
  }

  bool boolean(bool value) override { return add(value ? 1 : 0); }
  bool number_integer(int64_t value) override { return add(static_cast<double>(value)); }
  bool number_unsigned(uint64_t value) override { return add(static_cast<double>(value)); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& text) override {
    const char* end = text.data() + text.find_last_not_of(' ') + 1;
    const char* begin = std::find_if(text.c_str(), end, [](char c) { return c != ' '; });
    // Not a float: "1.024" in quotes may be a thousand and twenty-four.
    int64_t value = 0;
    const auto parsed = std::from_chars(begin, end, value);
    if (parsed.ec != std::errc() || parsed.ptr != end) fail_value();
    return number_integer(value);
  }
  bool null() override { fail_value(); }
  bool binary(binary_t& /*bytes*/) override { fail_value(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // The library's own prefix holds an error code and a position in bytes.
    std::string_view cause = error.what();
    if (const size_t dash = cause.find(" - "); dash != std::string_view::npos) {
      cause.remove_prefix(dash + 3);
    }
    source_.fail(position - 1,
                 fmt::format("not valid JSON: {}", cause.substr(0, cause.find("; last read"))));
  }

 private:
  bool add(double value) {
    if (!in_object_ || value != std::trunc(value) || std::abs(value) >= 0x1p53) fail_value();
    choices_[knob_].push_back(static_cast<int64_t>(value));
    return true;
  }

  [[noreturn]] void fail_value() {
    fail(in_object_
             ? fmt::format("knob '{}' takes a list of whole numbers, such as [2, 4]", knob_)
             : fmt::format("a space is an object from knob to values, such as {}", kExample));
  }

  // Points at the end of what was read last.
  [[noreturn]] void fail(const std::string& cause) {
    const std::streamoff read = input_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
    source_.fail(source_.text().find_last_not_of(" \t\n", read - 1), cause);
  }

  const SourceText& source_;
  std::istringstream input_;
  KnobChoices choices_;
  std::string knob_;
  bool in_object_ = false;
  bool in_list_ = false;
};

}  // namespace

KnobChoices parse_space(std::string_view bytes, std::string_view file_name) {
  const SourceText source(bytes, file_name);
  if (source.text().find_first_not_of(" \t\n") == std::string::npos) {
    source.fail(0, fmt::format("the file is empty; a space looks like {}", kExample));
  }
  return SpaceReader(source).read();
}

KnobChoices read_space(const std::string& path) {
  return path.empty() ? KnobChoices{} : parse_space(read_input(path), path);
}

}  // namespace kerntune::cli
