#include "worker/check/test_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "tuner/base/random.h"
#include "tuner/kernel/syntax/print.h"
#include "worker/check/pivots.h"
#include "worker/check/reference.h"

namespace kerntune {
namespace {

// Each set costs every candidate one more run.
constexpr size_t kMostDataSets = 8;
// The search for them ends at either limit, but always has a few attempts.
constexpr int kFewestAttempts = 3;
constexpr int kMostAttempts = 32;
constexpr int64_t kSearchWork = 2 * Reference::kWork;
constexpr int64_t kAttemptWork = Reference::kWork / 16;
// A way that fewer evaluations than this take is hardly tested.
constexpr double kRareShare = 0.01;
constexpr size_t kLongestQuotation = 120;

enum class Coverage : uint8_t { never, rarely, often };

// How elements lie around their pivots. A `max` over many is low only if all are below, and a
// normalised value is high only if they differ widely.
enum class Spread : uint8_t { around, below, above, at, wide };
constexpr std::array kSpreads{Spread::around, Spread::below, Spread::above, Spread::at,
                              Spread::wide};

double draw(Spread spread, DType type, double pivot, double usual, Random& random) {
  if (!std::isfinite(pivot)) return spread == Spread::at || random.chance(0.25) ? pivot : usual;
  const bool is_real = is_float(type);
  const double size = is_real && pivot != 0 ? std::abs(pivot) : std::max(std::abs(pivot), 1.0);
  const double step = is_real ? size * format_of(type).epsilon : 1;
  const double distance = step + size * random.uniform();
  const double side = random.chance(0.5) ? 1 : -1;
  switch (spread) {
    case Spread::below: return pivot - distance;
    case Spread::above: return pivot + distance;
    case Spread::at: return pivot;
    case Spread::wide: return side * std::ldexp(distance, static_cast<int>(random.between(-8, 8)));
    case Spread::around: break;
  }
  // The pivot and its neighbours tell `<` from `<=`.
  const std::array distances{0.0, step, distance, distance};
  return pivot + side * random.pick(distances);
}

class Planner {
 public:
  Planner(const Kernel& kernel, const std::function<void()>& checkpoint)
      : kernel_(kernel), checkpoint_(checkpoint) {
    for (const NodeId condition : conditions_of(kernel)) coverage_[condition] = {};
  }

  TestPlan run() {
    for (const DataSet set : kUsualDataSets) {
      Inputs inputs = make_inputs(kernel_, set);
      if (!all_covered()) covers_more(inputs);
      sets_.push_back(std::move(inputs));
    }
    if (!all_covered()) search();
    return {std::move(sets_), gaps()};
  }

 private:
  bool is_covered(NodeId condition) const {
    return std::ranges::min(coverage_.at(condition)) == Coverage::often;
  }
  bool all_covered() const {
    return std::ranges::all_of(coverage_, [&](auto& entry) { return is_covered(entry.first); });
  }
  bool may_go_on() const {
    return sets_.size() < kMostDataSets && attempts_ < kMostAttempts &&
           (attempts_ < kFewestAttempts || work_ < kSearchWork);
  }

  // Counts the inputs as the next set's, and tells whether they take any condition further.
  bool covers_more(const Inputs& inputs) {
    Reference reference(kernel_, static_cast<DataSet>(sets_.size()), inputs, checkpoint_);
    for (const auto& [condition, ways] : coverage_) reference.evaluator().watch(condition);
    reference.sample(kAttemptWork, 2);
    work_ += reference.evaluator().work();
    bool is_more = false;
    for (auto& [condition, ways] : coverage_) {
      const Tally tally = reference.evaluator().tally(condition);
      for (size_t way = 0; way < ways.size(); ++way) {
        const Coverage found = tally.ways[way] == 0                       ? Coverage::never
                               : tally.ways[way] < kRareShare * tally.all ? Coverage::rarely
                                                                          : Coverage::often;
        is_more |= found > ways[way];
        ways[way] = std::max(ways[way], found);
      }
    }
    return is_more;
  }

  void attempt(const Pivots& pivots, Spread spread) {
    Random random(++attempts_);
    Inputs inputs = sets_[static_cast<size_t>(DataSet::random)];
    for (const auto& entry : pivots) {
      TestData& data = inputs[entry.first];
      const DType type = data.type;
      data = changed(std::move(data), [&](double usual) {
        return draw(spread, type, random.pick(entry.second), usual, random);
      });
    }
    if (covers_more(inputs)) sets_.push_back(std::move(inputs));
  }

  // One set often serves all conditions. Those that are left get attempts of their own.
  void search() {
    PivotFinder finder(kernel_);
    Pivots all;
    for (const auto& [condition, ways] : coverage_) {
      if (is_covered(condition)) continue;
      checkpoint_();
      for (const auto& [tensor, numbers] : finder.find(condition)) {
        all[tensor].insert(all[tensor].end(), numbers.begin(), numbers.end());
      }
    }
    attempt(all, Spread::around);
    for (const Spread spread : kSpreads) {
      for (const auto& [condition, ways] : coverage_) {
        if (!is_covered(condition) && may_go_on()) attempt(finder.find(condition), spread);
      }
    }
  }

  std::vector<std::string> gaps() const {
    std::vector<std::string> gaps;
    // A condition that is built on one with a gap has nothing to add.
    std::vector<bool> holds_gap(kernel_.nodes.size());
    for (NodeId id = 0; id < std::ssize(kernel_.nodes); ++id) {
      const Node& node = kernel_.nodes[id];
      if (node.type != DType::boolean) continue;
      holds_gap[id] = std::ranges::any_of(node.operands, [&](NodeId i) { return holds_gap[i]; });
      const auto ways = coverage_.find(id);
      if (holds_gap[id] || ways == coverage_.end() ||
          std::ranges::min(ways->second) != Coverage::never) {
        continue;
      }
      holds_gap[id] = true;
      std::string text = print_expression(kernel_, id);
      if (text.size() > kLongestQuotation) text = text.substr(0, kLongestQuotation) + "...";
      gaps.push_back(fmt::format("'{}' was never {}", text, ways->second[1] == Coverage::never));
    }
    return gaps;
  }

  const Kernel& kernel_;
  const std::function<void()>& checkpoint_;
  std::map<NodeId, std::array<Coverage, 2>> coverage_;  // Of each condition's two ways.
  std::vector<Inputs> sets_;
  int attempts_ = 0;
  int64_t work_ = 0;
};

}  // namespace

TestPlan plan_tests(const Kernel& kernel, const std::function<void()>& checkpoint) {
  return Planner(kernel, checkpoint).run();
}

bool may_have_gaps(const Kernel& kernel) {
  return std::ranges::any_of(conditions_of(kernel),
                             [&](NodeId id) { return kernel.nodes[id].type == DType::boolean; });
}

}  // namespace kerntune
