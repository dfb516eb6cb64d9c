#include "tuner/tunable/source_space.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "tuner/base/lists.h"
#include "tuner/base/printable.h"
#include "tuner/kernel/limits.h"
#include "tuner/source/configuration.h"

namespace kerntune {
namespace {

// A step takes some 10 ns.
constexpr int64_t kStepsForAStart = 20'000'000;
constexpr int64_t kStepsForADraw = 50'000;
constexpr int64_t kStepsForTheNext = 500'000'000;

std::vector<int64_t> numbers_of(const python::Items& values) {
  const auto is_natural = [](const python::Object& value) {
    return value.is_integer() && value.integer() >= 0 && value.integer() <= kMaxIterations;
  };
  if (std::ranges::all_of(values, is_natural)) return mapped(values, &python::Object::integer);
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, python::Order(), [&](size_t i) { return values[i]; });
  std::vector<int64_t> ranks(values.size());
  for (size_t rank = 0; rank < order.size(); ++rank)
    ranks[order[rank]] = static_cast<int64_t>(rank);
  return ranks;
}

std::string why_unfit(const SourceKernel& kernel, const Configuration& configuration,
                      const Target& target, python::Steps& steps) try {
  return why_unlaunchable(launch_of(kernel, configuration, steps), target);
} catch (const python::Undefined& error) {
  return error.what();
}

}  // namespace

// Leads between a search's points and configurations.
class SourceKnobs::Grid {
 public:
  Grid(const SourceKnobs& all, const Target& target, KnobChoices space)
      : positions_(positions_in(all, std::move(space))),
        solver_(all.kernel_, positions_,
                [&kernel = all.kernel_, target](const Configuration& one, python::Steps& steps) {
                  return why_unfit(kernel, one, target, steps).empty();
                }) {
    for (size_t i = 0; i < positions_.size(); ++i) {
      knobs_.push_back({all.kernel_.parameters[i].name,
                        mapped(positions_[i], [&](int at) { return all.numbers_[i][at]; })});
      places_.emplace_back(all.numbers_[i].size());
      for (int place = 0; place < std::ssize(positions_[i]); ++place)
        places_[i][positions_[i][place]] = place;
    }
  }

  const Solver& solver() const { return solver_; }
  const std::vector<Knob>& knobs() const { return knobs_; }
  Configuration configuration(const Point& point) const { return through(positions_, point); }
  std::optional<Point> point(const std::optional<Configuration>& configuration) const {
    return configuration ? std::optional(through(places_, *configuration)) : std::nullopt;
  }

 private:
  using Table = std::vector<std::vector<int>>;

  static std::vector<int> through(const Table& table, std::vector<int> entries) {
    for (size_t i = 0; i < entries.size(); ++i) entries[i] = table[i][entries[i]];
    return entries;
  }

  static Table positions_in(const SourceKnobs& all, KnobChoices space) {
    Table table;
    for (size_t i = 0; i < all.numbers_.size(); ++i) {
      const std::vector<int64_t>& numbers = all.numbers_[i];
      const std::string& name = all.kernel_.parameters[i].name;
      const auto allowed = space.extract(name);
      if (allowed) std::ranges::sort(allowed.mapped());
      std::vector<int>& kept = table.emplace_back();
      for (int at = 0; at < std::ssize(numbers); ++at) {
        if (!allowed || std::ranges::binary_search(allowed.mapped(), numbers[at]))
          kept.push_back(at);
      }
      if (kept.empty())
        throw InputError(fmt::format("the space has none of the values of {}", name));
      std::ranges::sort(kept, {}, [&](int at) { return numbers[at]; });
    }
    if (space.empty()) return table;
    throw InputError(fmt::format(
        "the space names '{}', but the parameters are: {}", printable(space.begin()->first),
        fmt::join(mapped(all.kernel_.parameters, &Parameter::name), ", ")));
  }

  Table positions_;  // By knob, and then by place in it.
  Table places_;     // The reverse.
  std::vector<Knob> knobs_;
  Solver solver_;
};

SourceKnobs::SourceKnobs(const SourceKernel& kernel)
    : kernel_(kernel),
      numbers_(mapped(kernel.parameters, [](const auto& one) { return numbers_of(one.values); })) {}

Candidate SourceKnobs::candidate(const Configuration& configuration) const {
  Candidate made{configuration_text(kernel_, configuration)};
  for (size_t i = 0; i < configuration.size(); ++i) {
    made.config[kernel_.parameters[i].name] = numbers_[i][configuration[i]];
  }
  return made;
}

KnobValues SourceKnobs::numbers_for(const std::map<std::string, std::string>& settings) const {
  KnobValues found;
  for (size_t i = 0; i < numbers_.size(); ++i) {
    const Parameter& one = kernel_.parameters[i];
    if (!settings.contains(one.name)) continue;
    const auto value = std::ranges::find(one.values, settings.at(one.name), spelling_of);
    if (value != one.values.end()) found[one.name] = numbers_[i][value - one.values.begin()];
  }
  return found;
}

CandidateSpace SourceKnobs::candidates(const Target& target, const KnobChoices& space,
                                       const Configuration& baseline) const {
  const auto grid = std::make_shared<const Grid>(*this, target, space);
  const std::optional<Point> start = grid->point(grid->solver().near(baseline, kStepsForAStart));
  if (!start) {
    python::Steps steps(kStepsOfAConfiguration);
    const std::string why = why_unfit(kernel_, baseline, target, steps);
    throw InputError("no configuration was found that meets the conditions and fits the device" +
                     (why.empty() ? "" : "; for the default, " + why));
  }
  const auto identify = [this, grid](const Point& point) -> std::optional<std::string> {
    const Configuration configuration = grid->configuration(point);
    if (!grid->solver().admits(configuration)) return std::nullopt;
    return configuration_text(kernel_, configuration);
  };
  const auto draw = [grid](Random& random) {
    return grid->point(grid->solver().draw(random, kStepsForADraw));
  };
  const auto after = [grid](const Point* point) {
    const Configuration previous = point != nullptr ? grid->configuration(*point) : Configuration();
    return grid->point(
        grid->solver().after(point != nullptr ? &previous : nullptr, kStepsForTheNext));
  };
  return {
      .space = {.knobs = grid->knobs(),
                .identify = identify,
                .starts = {*start},
                .draw = draw,
                .after = after},
      .values_at =
          [this, grid](const Point& point) { return candidate(grid->configuration(point)).config; },
      .named_knobs = grid->knobs(),
      .baseline = candidate(baseline)};
}

}  // namespace kerntune
