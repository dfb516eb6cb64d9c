#include "client/cli/output/trial_files.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "client/cli/output/results.h"
#include "tuner/base/lists.h"
#include "tuner/source/configuration.h"

namespace kerntune::cli {
namespace {

std::vector<const TrialRecord*> latest_of_each(const TrialList& list) {
  std::vector<const TrialRecord*> trials;
  std::map<std::string_view, size_t> places;
  for (const TrialRecord& trial : list.trials) {
    if (trial.stale) continue;
    const auto [place, is_new] = places.emplace(trial.schedule, trials.size());
    if (is_new) trials.push_back(&trial);
    // A wrong value is never forgiven.
    const TrialRecord*& known = trials[place->second];
    if (known->measurement.outcome != Outcome::wrong_result) known = &trial;
  }
  return trials;
}

Json json_of(const python::Object& value) {
  if (const bool* flag = value.as<bool>()) return *flag;
  if (value.is_integer()) return value.integer();
  return value.is_number() ? Json(value.number()) : Json(python::to_text(value));
}

python::Items values_of(const SourceKernel& source, const TrialRecord& trial) {
  return source.values_at(parse_configuration(source, trial.schedule));
}

Json configuration_json(const SourceKernel& source, const python::Items& values) {
  Json object = Json::object();
  for (size_t i = 0; i < values.size(); ++i) object[source.parameters[i].name] = json_of(values[i]);
  return object;
}

std::string timestamp_of(const TrialRecord& trial) {
  return fmt::format("{:%Y-%m-%d %H:%M:%S}.{:03}+00:00", fmt::gmtime(trial.created / 1000),
                     trial.created % 1000);
}

std::string_view invalidity_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::ok: return "correct";
    case Outcome::compile_error: return "compile";
    case Outcome::too_slow:
    case Outcome::timeout: return "timeout";
    case Outcome::wrong_result:
    case Outcome::incomplete: return "correctness";
    default: return "runtime";
  }
}

// Kernel Tuner knows no other failures of a run.
Json time_or_failure(const Measurement& measured) {
  if (measured.ok()) return measured.time_ms;
  return measured.outcome == Outcome::compile_error ? "CompilationFailedConfig"
                                                    : "RuntimeFailedConfig";
}

Json times_of(const Measurement& measured) {
  return measured.ok() ? Json::array({measured.time_ms}) : Json::array();
}

// A line for each entry, between an opening and a closing. Kernel Tuner takes a file for cut short
// unless its last two brackets have a line each.
std::string with_entries(const Json& head, std::string_view opening,
                         const std::vector<std::string>& entries, char closing) {
  std::string text = json_line(head);
  text.resize(text.rfind('}'));
  return fmt::format("{},{}\n{}\n{}\n}}\n", text, opening, fmt::join(entries, ",\n"), closing);
}

std::string one_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string t4_text(const Tunable& kernel, const TrialList& list) {
  const SourceKernel& source = *kernel->source();
  const auto entry_of = [&](const TrialRecord* trial) {
    const Measurement& measured = trial->measurement;
    const Json time{{"name", "time"}, {"value", time_or_failure(measured)}, {"unit", "ms"}};
    return one_line({{"timestamp", timestamp_of(*trial)},
                     {"configuration", configuration_json(source, values_of(source, *trial))},
                     {"times", {{"runtimes", times_of(measured)}}},
                     {"invalidity", invalidity_of(measured.outcome)},
                     {"correctness", measured.ok() ? 1 : 0},
                     {"measurements", Json::array({time})},
                     {"objectives", Json::array({"time"})}});
  };
  const Json metadata{{"timeunit", "milliseconds"},
                      {"kernel", kernel->name()},
                      {"device", describe(list.target.value())},
                      {"checked_against", kernel->checked_against()}};
  return with_entries({{"schema_version", "1.0.0"}, {"metadata", metadata}}, R"("results":[)",
                      mapped(latest_of_each(list), entry_of), ']');
}

std::string kernel_tuner_cache_text(const Tunable& kernel, const TrialList& list) {
  const SourceKernel& source = *kernel->source();
  const auto entry_of = [&](const TrialRecord* trial) {
    const Measurement& measured = trial->measurement;
    const python::Items values = values_of(source, *trial);
    Json entry = configuration_json(source, values);
    entry.update({{"time", time_or_failure(measured)},
                  {"times", times_of(measured)},
                  {"timestamp", timestamp_of(*trial)}});
    // Kernel Tuner's simulation adds these up. They are not recorded.
    for (const char* name : {"compile_time", "verification_time", "benchmark_time", "strategy_time",
                             "framework_time"}) {
      entry[name] = 0;
    }
    if (!measured.ok())
      entry["error"] = fmt::format("{}: {}", name_of(measured.outcome), measured.message);
    return one_line(fmt::to_string(fmt::join(mapped(values, python::to_text), ","))) + ':' +
           one_line(entry);
  };
  Json parameters = Json::object();
  for (const Parameter& one : source.parameters) parameters[one.name] = mapped(one.values, json_of);
  const Json head{{"device_name", list.target.value().model},
                  {"kernel_name", source.function},
                  {"problem_size", source.problem_size},
                  {"tune_params_keys", mapped(source.parameters, &Parameter::name)},
                  {"tune_params", parameters},
                  {"objective", "time"}};
  return with_entries(head, R"("cache":{)", mapped(latest_of_each(list), entry_of), '}');
}

}  // namespace kerntune::cli
