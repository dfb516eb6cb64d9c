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
#include "tuner/search/recorded_space.h"

namespace kerntune::cli {
namespace {

constexpr int64_t kDefaultTrials = 100;

std::vector<PastSearch> read_priors(const Options& options, const KnobValues& knobs,
                                    RecordingReader& reader) {
  std::vector<PastSearch> priors;
  for (const std::string& path : options.priors) {
    const PastSearch& prior = priors.emplace_back(reader.read(path).trials);
    if (winner_of(prior) == nullptr) throw InputError(path + ": every configuration in it failed");
    const auto is_shared = [&](const auto& knob) { return knobs.contains(knob.first); };
    if (std::ranges::none_of(prior.front().config, is_shared)) {
      throw InputError(fmt::format("{} has no knob in common with {}", path, options.operand));
    }
  }
  return priors;
}

}  // namespace

int run_replay(const Options& options) {
  RecordingReader reader;
  auto [trials, keys] = reader.read(options.operand);
  const RecordedSpace space(std::move(trials));
  const PastTrial* optimum = winner_of(space.trials());
  if (optimum == nullptr) throw InputError(options.operand + ": every configuration in it failed");
  const double optimum_ms = optimum->time_ms.value_or(0);
  const std::vector<size_t> visited =
      space.replay({options.strategy, options.seed,
                    options.trials > 0 ? options.trials : kDefaultTrials, options.in_flight},
                   read_priors(options, optimum->config, reader));

  Table gains({{"trial", kRight}, {"ms", kRight}, {"of optimum", kRight}, {"configuration"}});
  Json summary{{"visited", Json::array()}, {"trials", visited.size()}, {"optimum_ms", optimum_ms},
               {"best", nullptr},          {"time_ms", nullptr},       {"fraction", 0}};
  double best_ms = INFINITY;
  for (const size_t place : visited) {
    summary["visited"].push_back(keys[place]);
    const double time_ms = space.trials()[place].time_ms.value_or(INFINITY);
    if (time_ms >= best_ms) continue;
    best_ms = time_ms;
    summary.update(
        {{"best", keys[place]}, {"time_ms", best_ms}, {"fraction", optimum_ms / best_ms}});
    gains.add({std::to_string(summary["visited"].size()), figure(best_ms),
               fmt::format("{:.3f}", optimum_ms / best_ms), keys[place]});
  }
  if (options.json) {
    std::cout << summary << '\n';
  } else if (std::isinf(best_ms)) {
    std::cout << fmt::format("{} of {}, and none gave a time\n", counted(visited.size(), "trial"),
                             keys.size());
  } else {
    std::cout << gains.text()
              << fmt::format("{} of {} reached {:.3f} of the optimum's speed ({} ms)\n",
                             counted(visited.size(), "trial"), keys.size(), optimum_ms / best_ms,
                             figure(optimum_ms));
  }
  return kExitDone;
}

}  // namespace kerntune::cli
