// Looks over a T1 file that has been read for what its author cannot have meant.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tuner/base/printable.h"
#include "tuner/source/t1_document.h"

namespace kerntune {
namespace {

using Warnings = std::vector<std::string>;

// The fields of each object, ours and other tuners', between spaces.
constexpr std::string_view kOfRoot =
    " ConfigurationSpace KernelSpecification Budget General Search BenchmarkConfig $schema ";
constexpr std::string_view kOfSpace = " TuningParameters Conditions ";
constexpr std::string_view kOfParameter = " Name Type Values Default ";
constexpr std::string_view kOfKernel =
    " Language KernelName KernelFile CompilerOptions LocalSize GlobalSize GlobalSizeType "
    "ProblemSize"
    " GridDivX GridDivY GridDivZ SharedMemory Arguments ReferenceArguments ReferenceFormula Defines"
    " Iterations ReturnsTime Files Device Profiling Stream Misc BenchmarkName ";
constexpr std::string_view kOfArgument =
    " Name Type Size TypeSize MemoryType MemType AccessType Output FillType FillValue RandomSeed"
    " DataSource DataHash TargetName ValidationMethod ValidationThreshold RelativeThreshold ";

void check_fields(const T1Document& document, const JsonValue& object, std::string_view known,
                  Warnings& warnings) {
  for (const JsonValue& field : object.items) {
    const auto is_in = [&](std::string_view names) {
      return names.find(' ' + field.key + ' ') != std::string_view::npos;
    };
    if (is_in(known)) continue;
    // Skipping one of these would drop a check, or a limit.
    if (field.key.starts_with("Reference") && is_in(kOfKernel)) {
      document.fail(field, field.key + " belongs in KernelSpecification");
    }
    if (field.key == "Conditions") document.fail(field, "Conditions belongs in ConfigurationSpace");
    warnings.push_back(fmt::format("the field '{}' means nothing where it is, and is skipped",
                                   printable(field.key.substr(0, 80))));
  }
}

// What the source and its includes do with names.
struct Mentions {
  std::set<std::string_view> all;
  std::set<std::string_view> defined;
  std::set<std::string_view> tested;

  void add(std::string_view text) {
    const auto is_inside = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    std::string_view previous;
    for (const char* at = text.begin();
         (at = std::find_if(at, text.end(), is_inside)) != text.end();) {
      const std::string_view word(at, std::find_if_not(at, text.end(), is_inside));
      all.insert(word);
      if (previous == "define") defined.insert(word);
      if (previous == "ifndef" || previous == "ifdef" || previous == "defined" ||
          previous == "undef")
        tested.insert(word);
      previous = word;
      at = word.end();
    }
  }
};

void check_parameters(const SourceKernel& kernel, Warnings& warnings) {
  Mentions mentions;
  mentions.add(kernel.function);
  mentions.add(kernel.source);
  for (const auto& [name, text] : kernel.includes) mentions.add(text);
  for (const std::string& option : kernel.options) mentions.add(option);
  python::Variables used = kernel.shared_bytes.variables();
  for (size_t axis = 0; axis < 3; ++axis)
    used |= kernel.blocks[axis].variables() | kernel.threads[axis].variables();
  for (const SourceArgument& argument : kernel.arguments) {
    if (argument.memory == SourceArgument::Memory::local) used |= argument.local_size.variables();
  }
  for (const auto& [name, value] : kernel.defines) {
    if (mentions.all.contains(name)) used |= value.variables();
    if (value.variables().any() && mentions.defined.contains(name) &&
        !mentions.tested.contains(name) && !mentions.tested.contains("kernel_tuner")) {
      warnings.push_back(fmt::format(
          "the source defines {} itself, which undoes its tuning; put that under #ifndef", name));
    }
  }
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const Parameter& one = kernel.parameters[i];
    if (used[i] || one.values.size() == 1 || mentions.all.contains(one.name)) continue;
    warnings.push_back(fmt::format("neither the source nor the launch uses {}", one.name));
  }
}

}  // namespace

std::vector<std::string> likely_mistakes(const T1Document& document, const SourceKernel& kernel) {
  Warnings warnings;
  const JsonValue& space = document.get(document.root(), "ConfigurationSpace");
  const JsonValue& specification = document.get(document.root(), "KernelSpecification");
  check_fields(document, document.root(), kOfRoot, warnings);
  check_fields(document, space, kOfSpace, warnings);
  check_fields(document, specification, kOfKernel, warnings);
  for (const char* list : {"Arguments", "ReferenceArguments"}) {
    for (const JsonValue& entry : document.list(specification, list)) {
      check_fields(document, entry, kOfArgument, warnings);
    }
  }
  for (size_t i = 0; const JsonValue& entry : document.list(space, "TuningParameters")) {
    check_fields(document, entry, kOfParameter, warnings);
    const Parameter& one = kernel.parameters[i++];
    if (one.preferred || document.find(entry, "Default") == nullptr) continue;
    warnings.push_back(
        fmt::format("the Default of {} is not among its values, so the first is taken", one.name));
  }
  // A text from the wire has no use for these, and is read for every batch.
  if (document.files().read) check_parameters(kernel, warnings);
  return warnings;
}

}  // namespace kerntune
