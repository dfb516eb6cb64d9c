#include "tuner/source/solver.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tuner/base/lists.h"
#include "tuner/source/configuration.h"

namespace kerntune {
namespace {

// A quarter of a second or so.
constexpr int64_t kStepsForADefault = 20'000'000;
constexpr int kRestarts = 100;
constexpr int kStandIns = 12;
constexpr int64_t kStepsOfAFilter = 200;  // Beside those of its expressions.

std::optional<python::Bounds> bounds_over(const python::Items& values,
                                          const std::vector<int>& choices) {
  python::Bounds bounds{HUGE_VAL, -HUGE_VAL};
  for (const int choice : choices) {
    if (!values[choice].is_number()) return std::nullopt;
    bounds = {std::min(bounds.low, values[choice].number()),
              std::max(bounds.high, values[choice].number())};
  }
  return bounds;
}

}  // namespace

Solver::Solver(const SourceKernel& kernel, std::vector<std::vector<int>> choices, Filter filter)
    : kernel_(kernel), choices_(std::move(choices)), filter_(std::move(filter)) {
  const size_t count = kernel.parameters.size();
  choices_.resize(count);
  conditions_.resize(count);
  for (size_t i = 0; i < count; ++i) {
    const python::Items& values = kernel.parameters[i].values;
    if (choices_[i].empty()) {
      choices_[i].resize(values.size());
      std::iota(choices_[i].begin(), choices_[i].end(), 0);
    }
    std::ranges::sort(choices_[i]);
    bounds_.push_back(bounds_over(values, choices_[i]));
    for (const python::Expression& condition : kernel.conditions) {
      if (condition.variables()[i] || condition.variables().none())
        conditions_[i].push_back(&condition);
    }
  }
  choose_order();
}

// Each step completes the condition that has the fewest combinations left to try.
void Solver::choose_order() {
  python::Variables placed;
  const auto place = [&](const python::Variables& variables) {
    for (size_t i = 0; i < choices_.size(); ++i) {
      if (variables[i] && !placed[i]) order_.push_back(i);
    }
    placed |= variables;
  };
  const auto combinations = [&](const python::Variables& variables) {
    double product = 1;
    for (size_t i = 0; i < choices_.size(); ++i) {
      if (variables[i] && !placed[i]) product *= static_cast<double>(choices_[i].size());
    }
    return product;
  };
  auto open = mapped(kernel_.conditions, &python::Expression::variables);
  while (!open.empty()) {
    place(std::ranges::min(open, {}, combinations));
    std::erase_if(open, [&](const auto& variables) { return (variables & ~placed).none(); });
  }
  place(~placed);
}

bool Solver::admits(const Configuration& configuration) const {
  python::Steps steps(kStepsOfAConfiguration);
  return broken_condition(kernel_, configuration) == nullptr &&
         (!filter_ || filter_(configuration, steps));
}

int64_t Solver::place_of(const Configuration& configuration, size_t parameter) const {
  const std::vector<int>& choices = choices_[parameter];
  return std::ranges::lower_bound(choices, configuration[parameter]) - choices.begin();
}

// `dials` are by parameter. The last in the order turns fastest.
std::optional<Configuration> Solver::search(std::vector<Dial> dials, int64_t steps) const {
  Configuration configuration(dials.size());
  python::Items values(dials.size());
  python::Partial partial{values, {}, bounds_};
  for (size_t level = 0; steps > 0;) {
    const size_t at = order_[level];
    Dial& dial = dials[at];
    const int64_t count = std::ssize(choices_[at]);
    if (dial.turns == count) {
      if (level-- == 0) break;
      dial.turns = 0;
      partial.known.reset(at);
      ++dials[order_[level]].turns;
      continue;
    }
    configuration[at] = choices_[at][(dial.first + dial.turns * dial.stride) % count];
    values[at] = kernel_.parameters[at].values[configuration[at]];
    partial.known.set(at);
    python::Steps taken(kStepsOfAConfiguration);
    const bool fits = std::ranges::all_of(conditions_[at], [&](const auto* condition) {
      return condition->may_hold(partial, taken);
    });
    steps -= taken.taken() + 1;
    if (fits && level + 1 < order_.size()) {
      ++level;
      continue;
    }
    python::Steps filtering(kStepsOfAConfiguration);
    if (fits && (!filter_ || filter_(configuration, filtering))) return configuration;
    steps -= fits ? filtering.taken() + kStepsOfAFilter : 0;
    ++dial.turns;
  }
  return std::nullopt;
}

std::optional<Configuration> Solver::near(const Configuration& wanted, int64_t steps) const {
  std::vector<Dial> dials(choices_.size());
  for (size_t i = 0; i < dials.size(); ++i) dials[i].first = place_of(wanted, i);
  std::optional<Configuration> found = search(std::move(dials), steps / 2);
  // One bad early choice can hold a search up for ever.
  Random random(0);
  for (int restart = 0; !found && restart < kRestarts; ++restart) {
    found = draw(random, steps / 2 / kRestarts);
  }
  return found;
}

std::optional<Configuration> Solver::draw(Random& random, int64_t steps) const {
  std::vector<Dial> dials;
  for (const std::vector<int>& choices : choices_) {
    const int64_t count = std::ssize(choices);
    Dial& dial = dials.emplace_back(Dial{random.below(count), random.between(1, count)});
    while (std::gcd(dial.stride, count) != 1) ++dial.stride;
  }
  return search(std::move(dials), steps);
}

std::optional<Configuration> Solver::after(const Configuration* previous, int64_t steps) const {
  std::vector<Dial> dials(choices_.size());
  if (previous != nullptr) {
    for (size_t i = 0; i < dials.size(); ++i) dials[i].turns = place_of(*previous, i);
    ++dials[order_.back()].turns;
  }
  return search(std::move(dials), steps);
}

const python::Expression* broken_condition(const SourceKernel& kernel,
                                           const Configuration& configuration) {
  const python::Items values = kernel.values_at(configuration);
  python::Steps steps(kStepsOfAConfiguration);
  for (const python::Expression& condition : kernel.conditions) {
    if (!condition.may_hold({values, ~python::Variables(), {}}, steps)) return &condition;
  }
  return nullptr;
}

Configuration default_configuration(const SourceKernel& kernel) {
  const Configuration wanted =
      mapped(kernel.parameters, [](const Parameter& one) { return one.preferred.value_or(0); });
  const Solver solver(kernel);
  if (std::optional<Configuration> found = solver.near(wanted, kStepsForADefault)) return *found;
  throw InputError(fmt::format(
      "no configuration was found that meets all the conditions; {} breaks \"{:.200}\". If there "
      "is one, give its values as each parameter's Default",
      configuration_text(kernel, wanted), broken_condition(kernel, wanted)->text()));
}

std::vector<Configuration> stand_ins(const SourceKernel& kernel) {
  const auto has_default = [](const Parameter& one) { return one.preferred.has_value(); };
  if (std::ranges::any_of(kernel.parameters, has_default)) return {};
  const Solver solver(kernel);
  Random random(0);
  std::vector<Configuration> found;
  for (int draw = 0; draw < kStandIns; ++draw) {
    const std::optional<Configuration> next = solver.draw(random, kStepsForADefault / kStandIns);
    if (next && std::ranges::count(found, *next) == 0) found.push_back(*next);
  }
  return found;
}

}  // namespace kerntune
