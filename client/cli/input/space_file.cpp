#include "client/cli/input/space_file.h"

#include <fmt/format.h>

#include <set>

#include "client/cli/input/files.h"
#include "tuner/kernel/syntax/json.h"

namespace kerntune::cli {
namespace {

constexpr std::string_view kSpaceExample = R"({"upcast.i": [2, 4]})";

std::vector<int64_t> values_of(const SourceText& source, const JsonValue& knob) {
  std::set<int64_t> values;
  for (const JsonValue& item : knob.as_list()) {
    const std::optional<int64_t> value = item.kind == JsonValue::Kind::boolean
                                             ? static_cast<int64_t>(item.number)
                                             : item.as_integer();
    if (!value) {
      source.fail(item.offset,
                  fmt::format("knob '{}' takes a list of whole numbers, such as [2, 4]", knob.key));
    }
    values.insert(*value);
  }
  if (values.empty()) {
    source.fail(
        knob.offset,
        fmt::format("knob '{}' has no values; leave it out to keep its default range", knob.key));
  }
  return {values.begin(), values.end()};
}

}  // namespace

KnobChoices parse_space(std::string_view bytes, std::string_view file_name) {
  const SourceText source(bytes, file_name);
  const JsonValue space = parse_json(source, fmt::format("a space looks like {}", kSpaceExample));
  if (space.kind != JsonValue::Kind::object) {
    source.fail(space.offset,
                fmt::format("a space is an object from knob to values, such as {}", kSpaceExample));
  }
  KnobChoices choices;
  for (const JsonValue& knob : space.items) choices[knob.key] = values_of(source, knob);
  return choices;
}

KnobChoices read_space(const std::string& path) {
  return path.empty() ? KnobChoices{} : parse_space(read_input(path), path);
}

}  // namespace kerntune::cli
