// Reads a T1 file's ConfigurationSpace.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tuner/base/printable.h"
#include "tuner/base/text.h"
#include "tuner/kernel/limits.h"
#include "tuner/source/t1_document.h"

namespace kerntune {
namespace {

constexpr size_t kMaxValueLength = 1000;

enum class ValueType : uint8_t { whole, natural, real, flag, text };
constexpr std::array<std::string_view, 5> kValueTypes{"int", "uint", "float", "bool", "string"};

// Files are loose with their types, so a value is converted only where that loses nothing.
python::Object typed(python::Object value, ValueType type) {
  const std::string spelling = spelling_of(value);
  if (spelling.size() > kMaxValueLength || printable(spelling) != spelling) {
    throw InputError(
        fmt::format("a value must be one line of up to {} characters", kMaxValueLength));
  }
  if (!value.is_number()) return python::make_text(std::string(trimmed(spelling)));
  const double number = value.number();
  if (!std::isfinite(number)) throw InputError("a value must be finite");
  if (type == ValueType::text) return value;
  if (type == ValueType::real) return {number};
  if (type == ValueType::flag && (number == 0 || number == 1)) return {number == 1};
  return !value.is_integer() && number == std::trunc(number)
             ? python::Object{python::truncated(number)}
             : value;
}

Parameter read_parameter(T1Document& document, const JsonValue& entry) {
  const JsonValue& name = document.get(entry, "Name");
  Parameter parameter{document.text(name)};
  if (!python::is_identifier(parameter.name) || parameter.name.size() > kMaxNameLength) {
    document.fail(name, "a parameter is a macro, so its name has only letters, digits and '_'");
  }
  const JsonValue* declared = document.find(entry, "Type");
  const auto type = declared != nullptr
                        ? static_cast<ValueType>(document.choice(*declared, kValueTypes))
                        : ValueType::text;
  const JsonValue& listed = document.get(entry, "Values");
  python::Object values = document.constant(listed);
  if (values.is_number()) values = python::make_list({values});
  document.at(listed, [&] {
    std::set<std::string> seen;
    const python::Object::List items = values.items(document.steps());
    if (items->empty() || items->size() > kMaxParameterValues) {
      throw InputError(fmt::format("a parameter takes 1 to {} values, not {}", kMaxParameterValues,
                                   items->size()));
    }
    for (const python::Object& item : *items) {
      python::weigh(item, document.steps());
      const python::Object value = typed(item, type);
      if (seen.insert(spelling_of(value)).second) parameter.values.push_back(value);
    }
  });
  // Published files have defaults that are lists, or that are not among the values.
  const std::span<const JsonValue> given = document.list(entry, "Default");
  const auto found = std::ranges::find_if(parameter.values, [&](const python::Object& value) {
    if (given.empty()) return false;
    if (given[0].kind == JsonValue::Kind::string) return spelling_of(value) == given[0].text;
    return value.is_number() && value.number() == given[0].number;
  });
  if (found != parameter.values.end()) parameter.preferred = found - parameter.values.begin();
  return parameter;
}

}  // namespace

void read_space(T1Document& document, SourceKernel& kernel) {
  const JsonValue& space = document.get(document.root(), "ConfigurationSpace");
  const std::span<const JsonValue> entries = document.list(space, "TuningParameters");
  if (entries.empty() || entries.size() > python::kMaxVariables) {
    document.fail(space, fmt::format("'TuningParameters' must list 1 to {} parameters",
                                     python::kMaxVariables));
  }
  python::Names names;
  for (const JsonValue& entry : entries) {
    const Parameter& added = kernel.parameters.emplace_back(read_parameter(document, entry));
    if (std::ranges::count(names.variables, added.name) > 0) {
      document.fail(entry, fmt::format("the parameter {} is listed twice", added.name));
    }
    names.variables.push_back(added.name);
  }
}

}  // namespace kerntune
