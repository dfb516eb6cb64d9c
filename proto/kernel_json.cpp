#include "proto/kernel_json.h"

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "proto/kernel_message.h"
#include "tuner/kernel/syntax/source_text.h"

namespace kerntune {
namespace {

// An array of messages nests five deep.
constexpr int kMaxJsonNesting = 16;
constexpr std::string_view kBlanks = " \t\n";

// Protobuf's JSON parser gives no positions and lets malformed JSON through. So nlohmann checks the
// syntax, and this class finds where messages and their entries lie. Every string_view here is a
// part of the source's text.
class JsonReader {
 public:
  explicit JsonReader(const SourceText& source) : source_(source) {}

  std::vector<Kernel> read() const {
    std::vector<Kernel> kernels;
    std::set<std::string> names;
    for (const std::string_view object : messages()) {
      kernels.push_back(read_kernel(object));
      if (names.insert(kernels.back().name).second) continue;
      fail(object, fmt::format("a kernel named '{}' is already in the file", kernels.back().name));
    }
    if (kernels.empty()) fail(source_.text(), "the file holds no kernel");
    return kernels;
  }

 private:
  static std::string_view skip(std::string_view text, std::string_view characters) {
    return text.substr(std::min(text.find_first_not_of(characters), text.size()));
  }

  std::vector<std::string_view> messages() const {
    std::vector<std::string_view> objects;
    std::string_view rest = skip(source_.text(), kBlanks);
    while (!rest.empty()) {
      const std::string_view value = first_value(rest);
      check_opens(rest, "{[");
      check_syntax(value);
      for (const std::string_view object : value[0] == '[' ? parts_of(value) : std::vector{value}) {
        check_opens(object, "{");
        objects.push_back(object);
      }
      rest = skip(rest.substr(value.size()), kBlanks);
    }
    return objects;
  }

  void check_opens(std::string_view text, std::string_view brackets) const {
    if (brackets.find(text[0]) != std::string_view::npos) return;
    fail(text, fmt::format("expected '{{' to start a kernel message, found {}",
                           source_.describe_character(offset_of(text))));
  }

  // The value that `text` starts with, judged by quotes and brackets alone.
  std::string_view first_value(std::string_view text) const {
    int depth = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.size(); ++i) {
      const char c = text[i];
      if (in_string) {
        in_string = c != '"';
        if (c == '\\') ++i;
      } else if (c == '"') {
        in_string = true;
      } else if (c == '{' || c == '[') {
        if (++depth > kMaxJsonNesting) {
          fail(text.substr(i), fmt::format("the JSON nests deeper than the limit of {}; a kernel's "
                                           "nodes are a flat list",
                                           kMaxJsonNesting));
        }
      } else if (c == '}' || c == ']') {
        if (--depth <= 0) return text.substr(0, depth == 0 ? i + 1 : i);
      } else if (depth == 0 && (c == ',' || c == ':')) {
        return text.substr(0, i);
      }
    }
    return text;
  }

  // The elements of a well-formed array, or an object's keys and values in turn.
  std::vector<std::string_view> parts_of(std::string_view container) const {
    std::vector<std::string_view> parts;
    std::string_view rest = skip(container.substr(1), kBlanks);
    while (rest.size() > 1) {
      parts.push_back(first_value(rest));
      rest = skip(rest.substr(parts.back().size()), " \t\n,:");
    }
    return parts;
  }

  void check_syntax(std::string_view value) const {
    if (nlohmann::json::accept(value)) return;
    try {
      [[maybe_unused]] const nlohmann::json never_reached = nlohmann::json::parse(value);
    } catch (const nlohmann::json::parse_error& error) {
      // Keeps the cause alone: the position is ours to give, and the text read may be any bytes.
      std::string_view cause = error.what();
      cause = cause.substr(cause.find(": ") + 2);
      fail(value.substr(std::min(error.byte - 1, value.size())),
           cause.substr(0, cause.find("; last read")));
    } catch (const nlohmann::json::out_of_range&) {
      fail(value, "a number in this JSON value is too large; infinity is written \"Infinity\"");
    }
  }

  // JavaScript writes NaN and the infinities as null, which protobuf would read as 0 in a range and
  // leave out of a list.
  void check_nulls(std::string_view container) const {
    std::string_view previous;
    for (const std::string_view part : parts_of(container)) {
      if (part[0] == '{' || part[0] == '[') check_nulls(part);
      if (part.starts_with("null")) {
        if (container[0] == '[') fail(part, "a list cannot hold null");
        if (previous.starts_with("\"low\"") || previous.starts_with("\"high\"")) {
          fail(part, "an end of a range must be a number, not null");
        }
      }
      previous = part;
    }
  }

  Kernel read_kernel(std::string_view object) const {
    check_nulls(object);
    v1::Kernel message;
    const auto status = google::protobuf::util::JsonStringToMessage(std::string(object), &message);
    if (!status.ok()) {
      const std::string cause(status.message());
      fail(object, fmt::format("not a kernel message: {:.200}", skip(cause, ": ")));
    }
    try {
      return from_message(message);
    } catch (const KernelEntryError& error) {
      fail(entry_of(object, error.list(), error.index()), error.what());
    } catch (const InputError& error) {
      fail(object, error.what());
    }
  }

  // object[list][index], or the whole object if that is spelt in some unusual way.
  std::string_view entry_of(std::string_view object, std::string_view list, size_t index) const {
    const std::vector<std::string_view> parts = parts_of(object);
    const std::string key = fmt::format("\"{}\"", list);
    for (size_t i = 0; i + 1 < parts.size(); i += 2) {
      if (!parts[i].starts_with(key) || !parts[i + 1].starts_with('[')) continue;
      const std::vector<std::string_view> entries = parts_of(parts[i + 1]);
      if (index < entries.size()) return entries[index];
    }
    return object;
  }

  size_t offset_of(std::string_view part) const { return part.data() - source_.text().data(); }

  [[noreturn]] void fail(std::string_view part, std::string_view cause) const {
    source_.fail(offset_of(part), cause);
  }

  const SourceText& source_;
};

}  // namespace

std::vector<Kernel> kernels_from_json(std::string_view text, std::string_view file_name) {
  const SourceText source(text, file_name);
  return JsonReader(source).read();
}

std::string kernel_to_json(const Kernel& kernel) {
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(to_message(kernel), &json);
  if (!status.ok()) throw Error("cannot write the kernel as JSON: " + status.ToString());
  // Protobuf writes a negative zero in a way that it reads back as the integer 0.
  constexpr std::string_view kNegativeZero = "\"real\":-0,";
  for (size_t at = json.find(kNegativeZero); at != std::string::npos;
       at = json.find(kNegativeZero, at)) {
    json.insert(at + kNegativeZero.size() - 1, ".0");
  }
  return json;
}

}  // namespace kerntune
