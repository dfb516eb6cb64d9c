#include "tuner/tunable/kernel_search.h"

#include <fmt/format.h>

#include <utility>

#include "tuner/base/error.h"
#include "tuner/base/hash.h"
#include "tuner/lower/lower.h"
#include "tuner/lower/print.h"
#include "tuner/render/render.h"
#include "tuner/schedule/legality.h"
#include "tuner/schedule/text.h"
#include "tuner/space/schedule_space.h"

namespace kerntune {
namespace {

Schedule parse_legal(const Pipeline& pipeline, Spelling spelling, std::string_view text,
                     const Target& target) {
  Schedule schedule = parse_schedule(pipeline, stage_names(pipeline, spelling), text);
  if (const auto fault =
          why_illegal(pipeline, stage_names(pipeline, Spelling::named), schedule, target)) {
    throw InputError(
        fmt::format("illegal schedule for kernel {}: {}", pipeline.kernel.name, *fault));
  }
  return schedule;
}

std::string positional_text(const Pipeline& pipeline, const Schedule& schedule) {
  return print_schedule(pipeline, stage_names(pipeline, Spelling::positional), schedule);
}

std::string respell(const Kernel& kernel, std::string_view text, Spelling from, Spelling to) {
  const Pipeline pipeline = split_into_stages(kernel);
  return print_schedule(pipeline, stage_names(pipeline, to),
                        parse_schedule(pipeline, stage_names(pipeline, from), text));
}

KnobValues respell(const KnobValues& config, const std::vector<StageNames>& positional,
                   const std::vector<StageNames>& named) {
  KnobValues result;
  for (const auto& [knob, value] : config) result[named_knob(positional, named, knob)] = value;
  return result;
}

}  // namespace

std::vector<std::string_view> space_names() { return {kKoptSpace}; }

struct KernelSearch::State {
  State(const Kernel& kernel, const Target& target, const SearchOptions& options)
      : pipeline(split_into_stages(kernel)),
        schedules(pipeline, target, options.space, options.named_space),
        strategy(make_strategy(options.strategy, schedules.space(), options.seed)),
        baseline{positional_text(pipeline, schedules.baseline()),
                 schedules.values_of(schedules.heuristic())} {
    if (options.schedule.empty()) return;
    const Schedule schedule = parse_legal(pipeline, Spelling::named, options.schedule, target);
    forced = {positional_text(pipeline, schedule), knobs_shown_by(pipeline, schedule, target)};
  }

  // The point of the space that gives the candidate's schedule, if its knob values lead to one.
  std::optional<Point> point_of(const Candidate& candidate) const {
    Point point = nearest_point(schedules.space(), candidate.config);
    if (schedules.space().identify(point) != candidate.schedule) return std::nullopt;
    return point;
  }

  Pipeline pipeline;
  ScheduleSpace schedules;
  std::unique_ptr<Strategy> strategy;
  Candidate baseline;
  std::optional<Candidate> forced;
  bool forced_is_taken = false;
};

KernelSearch::KernelSearch(const Kernel& kernel, const Target& target, const SearchOptions& options)
    : state_(std::make_unique<State>(kernel, target, options)) {}
KernelSearch::KernelSearch(KernelSearch&&) noexcept = default;
KernelSearch& KernelSearch::operator=(KernelSearch&&) noexcept = default;
KernelSearch::~KernelSearch() = default;

std::string KernelSearch::space_key() const {
  if (const auto& forced = state_->forced) return sha256_hex(forced->schedule);
  std::string text;
  for (const Knob& knob : state_->schedules.space().knobs) {
    text += fmt::format("{}={}\n", knob.name, fmt::join(knob.values, ","));
  }
  return sha256_hex(text);
}

Candidate KernelSearch::baseline() const { return state_->baseline; }

bool KernelSearch::contains(const Candidate& candidate) const {
  if (const auto& forced = state_->forced) return candidate.schedule == forced->schedule;
  return state_->point_of(candidate).has_value();
}

void KernelSearch::prime(const std::vector<PastSearch>& searches) {
  if (!state_->forced) state_->strategy->prime(searches);
}

void KernelSearch::set_progress(double fraction) { state_->strategy->set_progress(fraction); }

std::optional<Candidate> KernelSearch::ask() {
  if (state_->forced) {
    return std::exchange(state_->forced_is_taken, true) ? std::nullopt : state_->forced;
  }
  const std::optional<Point> point = state_->strategy->ask();
  if (!point) return std::nullopt;
  return Candidate{state_->schedules.space().identify(*point).value_or(""),
                   state_->schedules.values_at(*point)};
}

void KernelSearch::tell(const Candidate& candidate, const Measurement& measurement) {
  state_->strategy->exclude(candidate.schedule);
  if (state_->forced) {
    state_->forced_is_taken |= contains(candidate);
  } else if (const std::optional<Point> point = state_->point_of(candidate)) {
    state_->strategy->tell(*point,
                           measurement.ok() ? std::optional(measurement.time_ms) : std::nullopt);
  }
}

std::vector<Knob> default_knobs(const Kernel& kernel, const Target& target) {
  const Pipeline pipeline = split_into_stages(kernel);
  return ScheduleSpace(pipeline, target, {}).named_knobs();
}

Program generate(const Kernel& kernel, const Target& target, std::string_view schedule) {
  const Pipeline pipeline = split_into_stages(kernel);
  return render(
      lower(pipeline, parse_legal(pipeline, Spelling::positional, schedule, target), target),
      target);
}

std::string named_schedule(const Kernel& kernel, std::string_view schedule) {
  return respell(kernel, schedule, Spelling::positional, Spelling::named);
}

std::string positional_schedule(const Kernel& kernel, std::string_view schedule) {
  return respell(kernel, schedule, Spelling::named, Spelling::positional);
}

KnobValues named_config(const Kernel& kernel, const KnobValues& config) {
  const Pipeline pipeline = split_into_stages(kernel);
  return respell(config, stage_names(pipeline, Spelling::positional),
                 stage_names(pipeline, Spelling::named));
}

Candidate named_candidate(const Kernel& kernel, const Candidate& candidate) {
  const Pipeline pipeline = split_into_stages(kernel);
  const std::vector<StageNames> positional = stage_names(pipeline, Spelling::positional);
  const std::vector<StageNames> named = stage_names(pipeline, Spelling::named);
  return {print_schedule(pipeline, named, parse_schedule(pipeline, positional, candidate.schedule)),
          respell(candidate.config, positional, named)};
}

Candidate checked_candidate(const Kernel& kernel, const Target& target,
                            const Candidate& candidate) {
  const Pipeline pipeline = split_into_stages(kernel);
  return {positional_text(pipeline,
                          parse_legal(pipeline, Spelling::positional, candidate.schedule, target)),
          candidate.config};
}

Explanation explain(const Kernel& kernel, const Target& target, const KnobChoices& space,
                    std::string_view schedule, std::string_view named_space) {
  const Pipeline pipeline = split_into_stages(kernel);
  Explanation explanation{ScheduleSpace(pipeline, target, space, named_space).named_knobs()};
  lower(pipeline, parse_legal(pipeline, Spelling::positional, schedule, target), target,
        [&](std::string_view pass, const LoopNest& nest) {
          explanation.passes.push_back({std::string(pass), print_loop_nest(nest)});
        });
  return explanation;
}

}  // namespace kerntune
