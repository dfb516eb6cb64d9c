#include "client/cli/output/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "client/cli/output/table.h"
#include "tuner/base/figures.h"
#include "tuner/kernel/vocabulary.h"
#include "worker/device/cpu_target.h"

namespace kerntune::cli {
namespace {

std::string_view status_name(const KernelResult& result) {
  if (is_adapted(result)) return "adapted";
  if (result.status == ResultStatus::found) return "found";
  return result.status == ResultStatus::failed ? "failed" : "missing";
}

std::string spread_cell(double spread) {
  if (spread > 1) return "busy";
  return spread > 0 ? fmt::format("{:.1f}%", 100 * spread) : "-";
}

std::string trials_cell(const KernelResult& result) {
  if (result.stale) return "stale";
  return result.cached ? "cached" : std::to_string(result.trials);
}

// A number, a size's name, or a list of an operation and its operands.
Json size_json(const Kernel& kernel, NodeId id) {
  const Node& node = kernel.nodes[id];
  if (node.op == Op::literal) return node.integer;
  if (node.op == Op::size) return kernel.run_time_sizes[node.integer].name;
  Json list = Json::array({name_of(node.op)});
  for (const NodeId operand : node.operands) list.push_back(size_json(kernel, operand));
  return list;
}

void add_row(Table& table, const std::string& label, int64_t repeat, const KernelResult& result) {
  for (const KernelResult& part : result.parts)
    add_row(table, label_of_part(label, part.ranges), repeat, part);
  if (!result.parts.empty() || result.status != ResultStatus::found) return;
  if (is_adapted(result))
    return table.add(
        {label, "-", "-", "-", "-", "-", std::to_string(repeat), "unmeasured", result.schedule});
  table.add({label, figure(result.time_ms), spread_cell(result.spread),
             has_rates(result) ? figure(result.gflops) : "-",
             has_rates(result) ? figure(result.gbps) : "-",
             gain(result.baseline_ms, result.time_ms), std::to_string(repeat), trials_cell(result),
             result.schedule});
}

// "with --threads 8": how to ask for `other`, a variant of the target that was `asked` for.
std::string options_for(const Target& other, const Target& asked) {
  std::string added;
  if (other.threads != asked.threads) added += fmt::format(" --threads {}", other.threads);
  if (other.cache != asked.cache) added += fmt::format(" --cache {}", name_of(other.cache));
  // A kind of device has only one of the two.
  const std::string flag = other.tf32 || asked.tf32 ? " --tf32" : " --winograd";
  const bool has_it = other.tf32 || other.winograd;
  if (has_it == (asked.tf32 || asked.winograd)) return "with" + added;
  if (has_it) return "with" + added + flag;
  return "without" + flag + (added.empty() ? "" : " and with" + added);
}

}  // namespace

// A compiler's output need not be UTF-8.
std::string json_line(const Json& object) {
  return object.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json target_json(const Target& target) {
  return {
      {"kind", name_of(target.kind)}, {"model", target.model},          {"isa", target.isa},
      {"threads", target.threads},    {"cache", name_of(target.cache)}, {"tf32", target.tf32},
      {"compiler", target.compiler},  {"flags", target.flags},          {"driver", target.driver},
      {"key", target_key(target)},    {"winograd", target.winograd}};
}

Json arguments_json(const Kernel& kernel) {
  Json arguments = Json::array();
  for (const Tensor& tensor : std::span(kernel.tensors).first(kernel.argument_count())) {
    arguments.push_back({{"name", tensor.name},
                         {"role", name_of(tensor.role)},
                         {"type", name_of(tensor.type)},
                         {"shape", tensor.shape},
                         {"constant", tensor.is_constant},
                         {"bytes", tensor.bytes()}});
    if (tensor.lengths.empty()) continue;
    for (size_t i = 0; i < tensor.shape.size(); ++i) {
      arguments.back()["dimensions"].push_back(
          tensor.length(i) < 0 ? Json(tensor.shape[i]) : size_json(kernel, tensor.length(i)));
    }
  }
  return arguments;
}

Json parameters_json(const std::map<std::string, std::string>& parameters) {
  Json values = Json::object();
  for (const auto& [name, json] : parameters)
    values[name] = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  return values;
}

Json result_json(const Tunable& kernel, const KernelResult& result) {
  const bool is_source = !result.checked_against.empty();
  const bool adapted = is_adapted(result);
  const bool found = result.status == ResultStatus::found && !adapted;
  const bool failed = result.status == ResultStatus::failed;
  const auto only_if = [](bool known, Json value) { return known ? std::move(value) : Json(); };
  Json sizes = Json::object();
  for (const Size& size : kernel->sizes()) sizes[size.name] = size.value;
  Json stored_for = Json::array();
  for (const Target& other : result.stored_for) stored_for.push_back(target_json(other));
  Json line{{"kernel", kernel->name()},
            {"sizes", sizes},
            {"repeat", kernel->repeat()},
            {"key", result.key},
            {"target", result.target ? target_json(*result.target) : Json()},
            {"runs_here", result.target && !result.target->is_gpu()
                              ? Json(host_supports(result.target->isa))
                              : Json()},
            {"status", status_name(result)},
            {"error", only_if(failed, result.error)},
            {"schedule", only_if(found || adapted, result.schedule)},
            {"config", only_if(found || adapted, is_source ? parameters_json(result.parameters)
                                                           : Json(result.config))},
            {"time_ms", only_if(found, result.time_ms)},
            {"spread", only_if(found && result.spread > 0, result.spread)},
            {"baseline_ms", only_if(found && result.baseline_ms > 0, result.baseline_ms)},
            {"gflops", only_if(found && has_rates(result), result.gflops)},
            {"gbps", only_if(found && has_rates(result), result.gbps)},
            {"roofline_ms", only_if(result.roofline_ms > 0, result.roofline_ms)},
            {"trials", result.trials},
            {"cached", result.cached},
            {"stale", result.stale},
            {"generator", result.generator},
            {"measured", found},
            {"adapted_from", only_if(adapted, result.adapted_from)},
            {"stored_for", stored_for},
            {"checked_against", is_source ? result.checked_against : "formula"},
            {"arguments",
             only_if(!kernel->formula().tensors.empty(), arguments_json(kernel->formula()))}};
  for (const auto& [name, range, likely] : kernel->formula().run_time_sizes)
    line["run_time_sizes"][name] = {range.low, range.high};
  if (result.parts.empty()) return line;
  for (size_t i = 0; const KernelPart& part : kernel->parts())
    line["parts"].push_back(result_json(part.kernel, result.parts.at(i++)));
  return line;
}

std::string results_table(const Workload& workload, const std::vector<KernelResult>& results) {
  // The schedule is last, so that it can be long and still be copied whole.
  Table table({{"kernel"},
               {"ms", kRight},
               {"spread", kRight},
               {"GFLOP/s", kRight},
               {"GB/s", kRight},
               {"gain", kRight},
               {"repeat", kRight},
               {"trials", kRight},
               {"schedule"}});
  size_t rows = 0;
  double total_ms = 0;
  double baseline_ms = 0;
  bool has_adapted = false;
  bool all_have_baselines = true;
  for (const KernelResult& result : results) {
    const int64_t repeat = workload.kernels.at(result.index)->repeat();
    add_row(table, workload.labels.at(result.index), repeat, result);
    has_adapted |= is_adapted(result);
    if (result.status != ResultStatus::found || is_adapted(result)) continue;
    ++rows;
    total_ms += result.time_ms * repeat;
    baseline_ms += result.baseline_ms * repeat;
    all_have_baselines = all_have_baselines && result.baseline_ms > 0;
  }
  if (rows == 0) return has_adapted ? table.text() : "";

  std::string total = fmt::format("total: {} ms weighted by repeat", figure(total_ms));
  if (all_have_baselines)
    total += fmt::format(", {} the baseline's speed", gain(baseline_ms, total_ms));
  if (rows < workload.kernels.size()) {
    total += fmt::format(", over {} of {} kernels", rows, workload.kernels.size());
  }
  return table.text() + total + '\n';
}

std::string results_json(const Workload& workload, const std::vector<KernelResult>& results) {
  std::string text;
  for (const KernelResult& result : results) {
    text += json_line(result_json(workload.kernels.at(result.index), result));
  }
  return text;
}

std::string describe_miss(const std::string& label, const KernelResult& result) {
  if (!result.target) {
    return fmt::format("{} is not in the cache: the server knows no such device", label);
  }
  const auto is_missing = [](const KernelResult& part) {
    return part.status != ResultStatus::found;
  };
  if (!std::ranges::all_of(result.parts, is_missing)) {
    const KernelResult& part = *std::ranges::find_if(result.parts, is_missing);
    return describe_miss(label_of_part(label, part.ranges), part);
  }
  std::vector<std::string> others;
  others.reserve(result.stored_for.size());
  for (const Target& other : result.stored_for) {
    others.push_back(options_for(other, *result.target));
  }
  return fmt::format("{} is not in the cache for {}{}{}", label, describe(*result.target),
                     others.empty() ? "" : "; it has a result ", fmt::join(others, ", and "));
}

}  // namespace kerntune::cli
