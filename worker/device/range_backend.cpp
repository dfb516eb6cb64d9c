#include "worker/device/range_backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tuner/base/hash.h"
#include "tuner/kernel/syntax/ranges.h"

namespace kerntune {
namespace {

constexpr size_t kMostRemembered = 4096;

bool has_ranges(const Tunable& kernel) { return !kernel->formula().run_time_sizes.empty(); }

std::string place_of(const Kernel& kernel, const SizePoint& point) {
  std::string text;
  for (size_t i = 0; i < point.size(); ++i)
    text += fmt::format("{}{}={}", i == 0 ? "" : ",", kernel.run_time_sizes[i].name, point[i]);
  return text;
}

class RangeBackend final : public Backend {
 public:
  explicit RangeBackend(std::unique_ptr<Backend> fixed) : fixed_(std::move(fixed)) {}

  const Target& target() const override { return fixed_->target(); }
  void free_device() override { fixed_->free_device(); }
  void release() override {
    passed_.clear();
    fixed_->release();
  }

  Measurements measure(const Tunable& kernel, const Target& target,
                       std::span<const Program> programs, const MeasureOptions& options) override {
    if (!has_ranges(kernel)) return fixed_->measure(kernel, target, programs, options);
    Measurements results(programs.size());
    const auto report = [&](size_t index, const Measurement& measured) {
      results[index] = measured;
      if (options.on_result) options.on_result(index, measured);
    };
    std::vector<std::pair<size_t, Measurement>> leaders;
    MeasureOptions timing = options;
    timing.on_result = [&](size_t index, const Measurement& measured) {
      if (!measured.ok() || (options.best_ms > 0 && measured.time_ms >= options.best_ms))
        return report(index, measured);
      leaders.emplace_back(index, measured);
    };
    fixed_->measure(timed_case(kernel->formula()), target, programs, timing);

    // Once a faster one has been reported, a candidate cannot win without a race.
    std::ranges::stable_sort(leaders, {}, [](const auto& one) { return one.second.time_ms; });
    for (bool is_beaten = false; const auto& [index, measured] : leaders) {
      const std::optional<Measurement> checked =
          is_beaten ? measured
                    : checked_elsewhere(kernel, target, programs[index], measured, options);
      if (!checked) break;
      is_beaten = checked->ok() && options.best_ms > 0;
      report(index, *checked);
    }
    return results;
  }

  Measurements race(const Tunable& kernel, const Target& target, std::span<const Program> finalists,
                    const MeasureOptions& options) override {
    if (!has_ranges(kernel)) return fixed_->race(kernel, target, finalists, options);
    Measurements results = fixed_->race(timed_case(kernel->formula()), target, finalists, options);
    for (size_t i = 0; i < results.size(); ++i) {
      std::optional<Measurement>& result = results[i];
      if (result && result->ok())
        result = checked_elsewhere(kernel, target, finalists[i], *result, options);
    }
    return results;
  }

 private:
  // `measured`, or the first failure at other sizes. Empty if a stop comes.
  std::optional<Measurement> checked_elsewhere(const Tunable& kernel, const Target& target,
                                               const Program& program, const Measurement& measured,
                                               const MeasureOptions& options) {
    const std::string identity = sha256_hex(kernel->key() + target_key(target) + program.source);
    if (passed_.contains(identity)) return measured;
    const Kernel& formula = kernel->formula();
    const MeasureOptions check{.check_only = true,
                               .takes_turn = !options.check_only,
                               .trial_timeout = options.trial_timeout,
                               .stop = options.stop};
    for (const SizePoint& point : checked_points(formula, program.tiles)) {
      std::vector<Program> pair{program};
      if (options.reference && *options.reference != program)
        pair.insert(pair.begin(), *options.reference);
      for (Program& one : pair) one.scalars.assign(point.begin(), point.end());
      std::optional<Measurement> result =
          fixed_->race(fixed_at(formula, point), target, pair, check).back();
      if (result && result->ok()) continue;
      if (result)
        result->message = fmt::format("at {}: {}", place_of(formula, point), result->message);
      return result;
    }
    if (passed_.size() >= kMostRemembered) passed_.clear();
    passed_.insert(identity);
    return measured;
  }

  std::unique_ptr<Backend> fixed_;
  std::set<std::string> passed_;
};

}  // namespace

std::unique_ptr<Backend> with_run_time_sizes(std::unique_ptr<Backend> fixed) {
  return std::make_unique<RangeBackend>(std::move(fixed));
}

}  // namespace kerntune
