#include "client/cli/output/source_tables.h"

#include <fmt/format.h>

#include <algorithm>

#include "client/cli/input/workload.h"
#include "client/cli/output/table.h"
#include "tuner/base/figures.h"
#include "tuner/base/lists.h"
#include "tuner/kernel/vocabulary.h"

namespace kerntune::cli {
namespace {

using Memory = SourceArgument::Memory;

std::string contents_of(const Data& data) {
  switch (data.fill) {
    case Data::Fill::constant: return data.value.text();
    case Data::Fill::random: return "random from 0 to " + data.value.text();
    case Data::Fill::generator: return fmt::format("{:.60} for each i", data.value.text());
    default: return "the file with hash " + data.hash.substr(0, 12);
  }
}

std::string check_of(const SourceKernel& kernel, const SourceArgument& argument) {
  if (argument.role == TensorRole::in) return "";
  if (kernel.formula) return "the formula";
  if (argument.answer) return contents_of(*argument.answer);
  return argument.tolerance ? "the default configuration" : "nothing";
}

}  // namespace

std::string summary_of(const SourceKernel& kernel) {
  double points = 1;
  for (const Parameter& one : kernel.parameters) points *= static_cast<double>(one.values.size());
  return fmt::format(
      "{} in {}, with {}\ncompiler options: {}\nconfigurations, before conditions: {:.10g}\n",
      kernel.function, kLanguageNames[static_cast<size_t>(kernel.language)],
      counted(kernel.includes.size(), "include"),
      kernel.options.empty() ? "none" : fmt::to_string(fmt::join(kernel.options, " ")), points);
}

std::string parameters_table(const SourceKernel& kernel, const Configuration& chosen) {
  Table table({{"parameter"}, {"chosen", kRight}, {"values"}});
  for (size_t i = 0; i < chosen.size(); ++i) {
    const std::vector<std::string> values = mapped(kernel.parameters[i].values, spelling_of);
    table.add({kernel.parameters[i].name, values[chosen[i]], listed(values)});
  }
  std::string text = table.text();
  for (const python::Expression& condition : kernel.conditions) {
    text += fmt::format("if {:.200}\n", condition.text());
  }
  return text;
}

std::string arguments_table(const SourceKernel& kernel) {
  Table table(
      {{"argument"}, {"use"}, {"type"}, {"elements", kRight}, {"holds"}, {"compared with"}});
  for (const SourceArgument& one : kernel.arguments) {
    const std::array<std::string_view, 4> uses{"scalar", name_of(one.role), "local", "symbol"};
    const bool is_local = one.memory == Memory::local;
    const bool has_data = !is_local && !(kernel.formula && one.is_array());
    table.add({one.name, std::string(uses[static_cast<size_t>(one.memory)]),
               std::string(std::ranges::find(kElements, one.element, &NamedElement::element)->name),
               is_local ? one.local_size.text() : std::to_string(one.count),
               has_data ? contents_of(one.data) : "-", check_of(kernel, one)});
  }
  return table.text();
}

}  // namespace kerntune::cli
