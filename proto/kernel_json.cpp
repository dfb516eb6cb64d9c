#include "proto/kernel_json.h"

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <set>

#include "proto/kernel_message.h"
#include "tuner/kernel/syntax/json.h"

namespace kerntune {
namespace {

// JavaScript writes NaN and the infinities as null, which protobuf would read as 0 in a range and
// leave out of a list.
void check_nulls(const SourceText& source, const JsonValue& container) {
  for (const JsonValue& item : container.items) {
    check_nulls(source, item);
    if (item.kind != JsonValue::Kind::null) continue;
    const size_t start = source.text().rfind("null", item.offset);
    if (container.kind == JsonValue::Kind::list) source.fail(start, "a list cannot hold null");
    if (item.key == "low" || item.key == "high") {
      source.fail(start, "an end of a range must be a number, not null");
    }
  }
}

[[noreturn]] void fail_as_no_message(const SourceText& source, size_t at) {
  source.fail(at, "expected '{' to start a kernel message, found " + source.describe_character(at));
}

// Protobuf's JSON parser gives no positions and lets malformed JSON through, so it is handed only
// the text of an `object` that has been parsed already.
Kernel kernel_from_json(const SourceText& source, const JsonValue& object) {
  check_nulls(source, object);
  v1::Kernel message;
  const auto status = google::protobuf::util::JsonStringToMessage(
      source.text().substr(object.offset, object.end - object.offset), &message);
  if (!status.ok()) {
    std::string cause(status.message());
    cause.erase(0, cause.find_first_not_of(": "));
    source.fail(object.offset, fmt::format("not a kernel message: {:.200}", cause));
  }
  try {
    return formula_from(message);
  } catch (const KernelEntryError& error) {
    const auto list = std::ranges::find(object.items, error.list(), &JsonValue::key);
    const bool is_listed = list != object.items.end() && error.index() < list->items.size();
    source.fail((is_listed ? list->items[error.index()] : object).offset, error.what());
  } catch (const InputError& error) {
    source.fail(object.offset, error.what());
  }
}

}  // namespace

std::vector<Kernel> kernels_from_json(std::string_view text, std::string_view file_name) {
  const SourceText source(text, file_name);
  // A kernel in the other syntax gets this error, and not one about quotes.
  const size_t first = source.text().find_first_not_of(" \t\n");
  if (first != source.text().find_first_of("{[")) fail_as_no_message(source, first);
  std::vector<Kernel> kernels;
  std::set<std::string> names;
  for (const JsonValue& value : parse_json_sequence(source)) {
    for (const JsonValue& object : value.as_list()) {
      if (object.kind != JsonValue::Kind::object) fail_as_no_message(source, object.offset);
    }
    for (const JsonValue& object : value.as_list()) {
      const std::string& name = kernels.emplace_back(kernel_from_json(source, object)).name;
      if (names.insert(name).second) continue;
      source.fail(object.offset, fmt::format("a kernel named '{}' is already in the file", name));
    }
  }
  if (kernels.empty()) source.fail(0, "the file holds no kernel");
  return kernels;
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
