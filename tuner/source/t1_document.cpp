#include "tuner/source/t1_document.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/base/printable.h"

namespace kerntune {
namespace {

using JsonKind = JsonValue::Kind;

constexpr std::string_view kT1Example =
    R"(a T1 file looks like {"ConfigurationSpace": {...}, "KernelSpecification": {...}})";

// Without its case, separators or plural.
std::string stem_of(std::string_view name) {
  std::string stem;
  for (const unsigned char c : name) {
    if (c != '_' && c != ' ' && c != '-') stem += static_cast<char>(std::tolower(c));
  }
  if (stem.ends_with('s')) stem.pop_back();
  return stem;
}

}  // namespace

T1Document::T1Document(std::string_view bytes, const std::string& path, const T1Files& files)
    : source_(bytes, path),
      root_(parse_json(source_, kT1Example)),
      folder_(std::filesystem::path(path).parent_path()),
      files_(files) {
  if (root_.kind != JsonKind::object) fail(root_, kT1Example);
}

void T1Document::fail(const JsonValue& at, std::string_view cause) const {
  source_.fail(at.offset, printable(cause));
}

const JsonValue* T1Document::find(const JsonValue& object, std::string_view key) const {
  if (object.kind != JsonKind::object)
    fail(object, fmt::format("expected an object with '{}'", key));
  const auto found = std::ranges::find(object.items, key, &JsonValue::key);
  if (found != object.items.end()) return found->kind == JsonKind::null ? nullptr : &*found;
  for (const JsonValue& other : object.items) {
    if (stem_of(other.key) != stem_of(key)) continue;
    source_.fail(other.key_offset, fmt::format("this field is spelled '{}'", key));
  }
  return nullptr;
}

const JsonValue& T1Document::get(const JsonValue& object, std::string_view key) const {
  if (const JsonValue* found = find(object, key)) return *found;
  fail(object, fmt::format("'{}' is missing from this object", key));
}

std::span<const JsonValue> T1Document::list(const JsonValue& object, std::string_view key) const {
  const JsonValue* found = find(object, key);
  return found == nullptr ? std::span<const JsonValue>() : found->as_list();
}

std::string T1Document::text(const JsonValue& value) const {
  if (value.kind != JsonKind::string) fail(value, "expected text in quotes");
  if (value.text.find('\0') != std::string::npos) fail(value, "this text holds a NUL");
  return value.text;
}

size_t T1Document::choice(const JsonValue& value, std::span<const std::string_view> names) const {
  const auto found = std::ranges::find(names, stem_of(text(value)), stem_of);
  if (found != names.end()) return found - names.begin();
  fail(value, fmt::format("{} '{:.80}' is not supported; use one of: {}", value.key, value.text,
                          fmt::join(names, ", ")));
}

std::string T1Document::code(const JsonValue& value) const {
  if (value.kind == JsonKind::string) return text(value);
  if (value.kind == JsonKind::boolean) return value.number != 0 ? "True" : "False";
  if (const std::optional<int64_t> whole = value.as_integer()) return std::to_string(*whole);
  if (value.kind == JsonKind::number) return python::to_literal({value.number});
  if (value.kind != JsonKind::list) fail(value, "expected a number, or an expression in quotes");
  std::string items;
  for (const JsonValue& item : value.items) {
    items += item.kind == JsonKind::string ? python::to_literal(python::make_text(text(item)))
                                           : code(item);
    items += ", ";
  }
  return "[" + items + "]";
}

python::Expression T1Document::expression(const JsonValue& value, const python::Names& names) {
  return at(value, [&] { return python::Expression(code(value), names, steps_); });
}

python::Object T1Document::constant(const JsonValue& value, const python::Names& names) {
  return at(value, [&] { return expression(value, {{}, names.constants}).evaluate({}, steps_); });
}

int64_t T1Document::integer(const JsonValue& value, int64_t low, int64_t high,
                            const python::Names& names) {
  const python::Object found = constant(value, names);
  const double number = at(value, [&] { return found.number(); });
  if (number >= low && number <= high && number == std::trunc(number))
    return static_cast<int64_t>(number);
  fail(value, fmt::format("expected a whole number from {} to {}, not {}", low, high, number));
}

double T1Document::amount(const JsonValue& value) {
  const double number = at(value, [&] { return constant(value).number(); });
  if (!(number >= 0 && std::isfinite(number))) fail(value, "expected a number that is 0 or more");
  return number;
}

}  // namespace kerntune
