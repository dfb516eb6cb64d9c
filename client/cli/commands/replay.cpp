#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/commands/commands.h"
#include "client/cli/input/recording.h"
#include "client/cli/output/results.h"
#include "client/cli/output/table.h"
#include "tuner/base/error.h"
#include "tuner/base/figures.h"
#include "tuner/base/printable.h"
#include "tuner/search/recorded_space.h"

namespace kerntune::cli {
namespace {

struct ReplayCommandOptions {
  std::string file;
  std::vector<std::string> priors;
  TuningOptions search{.trials = 100};
  int64_t in_flight = 1;
  std::optional<bool> maximises;
  bool json = false;
};

std::vector<PastSearch> read_priors(const ReplayCommandOptions& options, const KnobValues& knobs,
                                    RecordingReader& reader) {
  std::vector<PastSearch> priors;
  for (const std::string& path : options.priors) {
    const PastSearch& prior = priors.emplace_back(reader.read(path).trials);
    if (winner_of(prior) == nullptr) throw InputError(path + ": every configuration in it failed");
    const auto is_shared = [&](const auto& knob) { return knobs.contains(knob.first); };
    if (std::ranges::none_of(prior.front().config, is_shared)) {
      throw InputError(fmt::format("{} has no knob in common with {}", path, options.file));
    }
  }
  return priors;
}

int run_replay(const ReplayCommandOptions& options) {
  RecordingReader reader(options.maximises);
  auto [trials, keys, values, objective] = reader.read(options.file);
  const RecordedSpace space(std::move(trials));
  const PastTrial* optimum = winner_of(space.trials());
  if (optimum == nullptr) throw InputError(options.file + ": every configuration in it failed");
  const double optimum_ms = optimum->time_ms.value_or(0);
  const std::vector<size_t> visited = space.replay(
      {options.search.strategy, options.search.seed, options.search.trials, options.in_flight},
      read_priors(options, optimum->config, reader));

  const bool is_time = objective == "time";
  const std::string unit = is_time ? "ms" : printable(objective);
  const double optimum_value = values[optimum - space.trials().data()];
  const auto if_time = [&](double value) { return is_time ? Json(value) : Json(); };
  const auto shown = [&](double value) {
    return is_time ? figure(value) : fmt::format("{:.4g}", value);
  };
  Table gains({{"trial", kRight}, {unit, kRight}, {"of optimum", kRight}, {"configuration"}});
  Json summary{
      {"visited", Json::array()}, {"trials", visited.size()}, {"optimum_ms", if_time(optimum_ms)},
      {"best", nullptr},          {"time_ms", nullptr},       {"fraction", 0},
      {"objective", objective},   {"optimum", optimum_value}, {"value", nullptr}};
  double best_ms = INFINITY;
  for (const size_t place : visited) {
    summary["visited"].push_back(keys[place]);
    const double time_ms = space.trials()[place].time_ms.value_or(INFINITY);
    if (time_ms >= best_ms) continue;
    best_ms = time_ms;
    summary.update({{"best", keys[place]},
                    {"time_ms", if_time(best_ms)},
                    {"fraction", optimum_ms / best_ms},
                    {"value", values[place]}});
    gains.add({std::to_string(summary["visited"].size()), shown(values[place]),
               fmt::format("{:.3f}", optimum_ms / best_ms), printable(keys[place])});
  }
  if (options.json) {
    std::cout << summary << '\n';
  } else if (std::isinf(best_ms)) {
    std::cout << fmt::format("{} of {}, and none gave a time\n", counted(visited.size(), "trial"),
                             keys.size());
  } else {
    std::cout << gains.text()
              << fmt::format("{} of {} reached {:.3f} of the optimum{} ({} {})\n",
                             counted(visited.size(), "trial"), keys.size(), optimum_ms / best_ms,
                             is_time ? "'s speed" : "", shown(optimum_value), unit);
  }
  return kExitDone;
}

}  // namespace

void add_replay(Command root) {
  const auto options = std::make_shared<ReplayCommandOptions>();
  root.add("replay", "Run a search strategy against a recorded space", run_replay, options)
      .operand("FILE", "T4 results or a Kernel Tuner cache file, plain or gzipped", options->file)
      .values("--prior", "FILE", "Start from another device's or size's file; repeatable",
              [options](const auto& paths) { options->priors = paths; })
      .integer("--trials", "How many configurations to try (default: 100)", options->search.trials)
      .integer("--in-flight", "Ask for this many before the first result comes (default: 1)",
               options->in_flight)
      .value("--goal", "max|min", "Which way is better, for an objective that is not well known",
             [options](const std::string& goal) {
               if (goal != "max" && goal != "min")
                 throw InputError(fmt::format("--goal takes max or min, not '{}'", goal));
               options->maximises = goal == "max";
             })
      .with(strategy_options, options->search)
      .json(options->json)
      .examples({"gemm_A100.json --trials 200 --strategy beam:4",
                 "gemm_A100.json.gz --prior gemm_H100.json.gz --trials 25 --json"});
}

}  // namespace kerntune::cli
