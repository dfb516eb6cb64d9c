// A kernel's key is the hash of this text, so a new field is left out where it has its default.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tuner/base/lists.h"
#include "tuner/kernel/syntax/print.h"
#include "tuner/source/t1_document.h"

namespace kerntune {
namespace {

using Json = nlohmann::ordered_json;

Json space_json(const SourceKernel& kernel) {
  Json parameters = Json::array();
  for (const auto& [name, values, preferred] : kernel.parameters) {
    Json entry{
        {"Name", name},
        {"Values", fmt::format("[{}]", fmt::join(mapped(values, python::to_literal), ", "))}};
    if (preferred) entry["Default"] = spelling_of(values[*preferred]);
    parameters.push_back(std::move(entry));
  }
  Json conditions = Json::array();
  for (const python::Expression& condition : kernel.conditions) {
    conditions.push_back({{"Expression", condition.text()}});
  }
  return {{"TuningParameters", parameters}, {"Conditions", conditions}};
}

void add_data(const Data& data, Json& entry) {
  entry["FillType"] = kFillNames[static_cast<size_t>(data.fill)];
  if (data.fill == Data::Fill::file) {
    entry["DataHash"] = data.hash;
  } else {
    entry[data.fill == Data::Fill::generator ? "DataSource" : "FillValue"] = data.value.text();
  }
  if (data.fill == Data::Fill::random) entry["RandomSeed"] = data.seed;
}

Json argument_json(const SourceArgument& argument, bool has_formula) {
  Json entry{{"Name", argument.name},
             {"Type", std::ranges::find(kElements, argument.element, &NamedElement::element)->name},
             {"MemoryType", kMemoryNames[static_cast<size_t>(argument.memory)]},
             {"Size", argument.count}};
  if (argument.memory == SourceArgument::Memory::local) {
    const std::string& size = argument.local_size.text();
    entry["Size"] = argument.count == 1 ? size : fmt::format("{} * int({})", argument.count, size);
    return entry;
  }
  if (argument.is_also_symbol) entry["MemType"] = "Constant";
  if (has_formula && argument.is_array()) return entry;
  entry["AccessType"] = kAccessNames[static_cast<size_t>(argument.role)];
  add_data(argument.data, entry);
  if (argument.tolerance && !argument.answer) {
    entry.update({{"Output", 1}, {"ValidationThreshold", argument.tolerance->absolute}});
  }
  return entry;
}

Json answers_json(const SourceKernel& kernel) {
  Json answers = Json::array();
  for (const SourceArgument& argument : kernel.arguments) {
    if (!argument.answer || !argument.tolerance) continue;
    const Tolerance& tolerance = *argument.tolerance;
    Json entry{
        {"TargetName", argument.name},
        {"ValidationMethod", tolerance.is_total ? "AbsoluteDifference" : "SideBySideComparison"},
        {"ValidationThreshold", tolerance.absolute},
        {"RelativeThreshold", tolerance.relative}};
    add_data(*argument.answer, entry);
    answers.push_back(std::move(entry));
  }
  return answers;
}

Json axes_json(const std::array<python::Expression, 3>& sizes) {
  return {{"X", sizes[0].text()}, {"Y", sizes[1].text()}, {"Z", sizes[2].text()}};
}

// One that no include has.
std::string free_name(const SourceKernel& kernel, std::string name) {
  while (kernel.includes.contains(name)) name += '_';
  return name;
}

Json specification_json(const SourceKernel& kernel) {
  Json defines = Json::object();
  for (const auto& [name, value] : kernel.defines) defines[name] = value.text();
  Json arguments = Json::array();
  for (const SourceArgument& argument : kernel.arguments) {
    arguments.push_back(argument_json(argument, kernel.formula.has_value()));
  }
  const std::string main = free_name(kernel, "kernel");
  Json all{{"Language", kLanguageNames[static_cast<size_t>(kernel.language)]},
           {"KernelName", kernel.function},
           {"KernelFile", main},
           {"CompilerOptions", kernel.options},
           {"Defines", defines},
           {"ProblemSize", kernel.problem_size},
           {"GlobalSizeType", "CUDA"},
           {"GlobalSize", axes_json(kernel.blocks)},
           {"LocalSize", axes_json(kernel.threads)},
           {"SharedMemory", kernel.shared_bytes.text()},
           {"Arguments", arguments},
           {"ReferenceArguments", answers_json(kernel)},
           {"Files", kernel.includes}};
  all["Files"][main] = kernel.source;
  if (kernel.returns_time) all["ReturnsTime"] = true;
  if (kernel.least_runs > 1) all["Iterations"] = kernel.least_runs;
  if (kernel.formula) {
    const std::string name = free_name(kernel, "formula");
    all["Files"][name] = print_kernel(*kernel.formula);
    all["ReferenceFormula"] = name;
  }
  return all;
}

}  // namespace

std::string write_t1(const SourceKernel& kernel) {
  return Json{{"ConfigurationSpace", space_json(kernel)},
              {"KernelSpecification", specification_json(kernel)}}
      .dump(1);
}

std::string write_t1_without_space(const SourceKernel& kernel) {
  return Json::array({mapped(kernel.parameters, &Parameter::name), specification_json(kernel)})
      .dump();
}

}  // namespace kerntune
