#include "server/page/importance.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace kerntune::page {
namespace {

struct Group {
  double count = 0;
  double sum = 0;  // Of logarithms, as are the next two.
  double squares = 0;
  double least = HUGE_VAL;

  void add(double value) {
    *this = {count + 1, sum + value, squares + value * value, std::min(least, value)};
  }
  double scatter() const { return squares - sum * sum / count; }
};

Importance importance_of(const std::string& name, const std::map<std::string, Group>& groups) {
  Group all;
  double within = 0;
  for (const auto& [value, group] : groups) {
    all = {all.count + group.count, all.sum + group.sum, all.squares + group.squares};
    within += group.scatter();
  }
  const auto kinds = static_cast<double>(groups.size());
  // With one trial of each value, nothing is known of chance.
  const double noise = all.count > kinds ? within / (all.count - kinds) : 0;
  const double explained = all.scatter() - within - (kinds - 1) * noise;
  const auto [best, worst] =
      std::ranges::minmax_element(groups, {}, [](const auto& one) { return one.second.least; });
  return {name, explained > 1e-9 ? std::min(1.0, explained / (all.scatter() + noise)) : 0,
          best->first, worst->first, std::exp(worst->second.least - best->second.least)};
}

}  // namespace

std::vector<Importance> importance(const Tunable& kernel, const std::vector<TrialRecord>& trials) {
  std::map<std::string_view, const TrialRecord*> latest;
  for (const TrialRecord& trial : trials) {
    if (!trial.stale) latest[trial.schedule] = &trial;
  }
  std::map<std::string, std::map<std::string, Group>> groups;  // By name, and then by value.
  for (const auto& [schedule, trial] : latest) {
    if (!trial->measurement.ok()) continue;
    std::map<std::string, std::string> values = kernel->parameters(schedule);
    for (const auto& [knob, value] : trial->config) values.emplace(knob, std::to_string(value));
    for (const auto& [name, value] : values)
      groups[name][value].add(std::log(trial->measurement.time_ms));
  }
  std::vector<Importance> found;
  for (const auto& [name, own] : groups) {
    if (own.size() > 1) found.push_back(importance_of(name, own));
  }
  std::ranges::stable_sort(found, std::greater(), &Importance::share);
  return found;
}

}  // namespace kerntune::page
