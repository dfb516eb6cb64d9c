#include "tuner/tunable/formula.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "tuner/base/error.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/syntax/print.h"
#include "tuner/kernel/syntax/ranges.h"
#include "tuner/kernel/weights.h"
#include "tuner/lower/lower.h"
#include "tuner/lower/print.h"
#include "tuner/pipeline/least_time.h"
#include "tuner/render/render.h"
#include "tuner/schedule/legality.h"
#include "tuner/schedule/text.h"
#include "tuner/search/warm_start.h"
#include "tuner/space/gpu/tensor_cores.h"
#include "tuner/space/schedule_space.h"
#include "tuner/space/variants.h"

namespace kerntune {
namespace {

// The one that the schedule's stages are of.
Pipeline pipeline_for(const Kernel& kernel, std::string_view schedule) {
  return split_into_stages(kernel, variant_in(schedule));
}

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
  const Pipeline pipeline = pipeline_for(kernel, text);
  return print_schedule(pipeline, stage_names(pipeline, to),
                        parse_schedule(pipeline, stage_names(pipeline, from), text));
}

KnobValues respell(const KnobValues& config, const std::vector<StageNames>& positional,
                   const std::vector<StageNames>& named) {
  KnobValues result;
  for (const auto& [knob, value] : config) result[named_knob(positional, named, knob)] = value;
  return result;
}

// Of the loops and windows along axes with run-time sizes, largest first.
std::vector<int64_t> run_time_steps(const Pipeline& pipeline, const Schedule& schedule) {
  std::set<int64_t, std::greater<>> steps;
  for (size_t index = 0; index < schedule.stages.size(); ++index) {
    const Stage& stage = pipeline.stages[index];
    for (const Loop& loop : schedule.stages[index].loops) {
      const int axis = loop.dimension.first;
      if (!pipeline.has_run_time_length(stage, axis)) continue;
      const int64_t row = extent_of(pipeline, stage, loop.dimension) / pipeline.extent(stage, axis);
      steps.insert(loop.stride / std::gcd(loop.stride, row));
    }
    for (int axis = 0; axis < std::ssize(stage.windows); ++axis) {
      if (pipeline.has_run_time_length(stage, axis)) steps.insert(stage.windows[axis].size);
    }
  }
  steps.erase(1);
  return {steps.begin(), steps.end()};
}

struct Schedules {
  Schedules(const Kernel& kernel, const Target& target, const SearchOptions& options,
            Variant variant)
      : pipeline(split_into_stages(kernel, variant)),
        knobs(pipeline, target, options.space, options.named_space) {}

  Candidate baseline() const {
    return {positional_text(pipeline, knobs.baseline()), knobs.values_of(knobs.heuristic())};
  }

  Pipeline pipeline;
  ScheduleSpace knobs;
};

// A variant is less work, so a space has it wherever it can. It has other stages, though, so knobs
// that the plain formula has are taken to be those.
std::shared_ptr<const Schedules> schedules_of(const Kernel& kernel, const Target& target,
                                              const SearchOptions& options) {
  const Variant variant = heuristic_variants(kernel, target)[0];
  try {
    if (!options.space.empty())
      return std::make_shared<Schedules>(kernel, target, options, Variant{});
  } catch (const InputError&) {
    if (split_into_stages(kernel, variant).variant == Variant{}) throw;
  }
  return std::make_shared<Schedules>(kernel, target, options, variant);
}

class Formula final : public TunableKind {
 public:
  explicit Formula(Kernel kernel) : kernel_(std::move(kernel)) {
    if (!kernel_.run_time_sizes.empty()) timed_ = timed_case(kernel_);
  }

  const Kernel& formula() const override { return kernel_; }
  const std::string& name() const override { return kernel_.name; }
  const std::vector<Size>& sizes() const override { return kernel_.sizes; }
  int64_t repeat() const override { return kernel_.repeat; }
  std::string key() const override { return kernel_key(kernel_); }
  std::string text() const override { return print_kernel(kernel_); }
  Likeness likeness() const override { return likeness_of(timed()); }
  Work work() const override { return work_of(timed()); }
  bool is_bound_by_peak() const override { return kerntune::is_bound_by_peak(kernel_); }
  double least_ms(const Roofline& peaks) const override {
    return kerntune::least_ms(timed(), peaks);
  }

  bool equals(const TunableKind& other) const override {
    const auto* formula = dynamic_cast<const Formula*>(&other);
    return formula != nullptr && formula->kernel_ == kernel_;
  }

  CandidateSpace candidates(const Target& target, const SearchOptions& options) const override {
    const auto owner = schedules_of(kernel_, target, options);
    const auto& [pipeline, knobs] = *owner;
    CandidateSpace all{
        .space = knobs.space(),
        .values_at = [owner](const Point& point) { return owner->knobs.values_at(point); },
        .named_knobs = knobs.named_knobs(),
        .baseline = owner->baseline()};
    if (options.space.empty() && options.named_space.empty()) {
      const std::vector<Variant> variants = heuristic_variants(kernel_, target);
      for (const Variant& other : std::span(variants).subspan(1))
        all.rivals.push_back(Schedules(kernel_, target, {}, other).baseline());
    }
    if (options.schedule.empty()) return all;
    const Pipeline own = pipeline_for(kernel_, options.schedule);
    const Schedule schedule = parse_legal(own, Spelling::named, options.schedule, target);
    all.forced = {positional_text(own, schedule), knobs_shown_by(own, schedule, target)};
    return all;
  }

  Program program(const Target& target, std::string_view schedule) const override {
    return generate(kernel_, target, schedule);
  }

  Candidate checked(const Target& target, const Candidate& candidate) const override {
    const Pipeline pipeline = pipeline_for(kernel_, candidate.schedule);
    const Schedule legal = parse_legal(pipeline, Spelling::positional, candidate.schedule, target);
    return {positional_text(pipeline, legal), candidate.config};
  }

  Candidate named(const Candidate& candidate) const override {
    const Pipeline pipeline = pipeline_for(kernel_, candidate.schedule);
    const std::vector<StageNames> positional = stage_names(pipeline, Spelling::positional);
    const std::vector<StageNames> own = stage_names(pipeline, Spelling::named);
    return {print_schedule(pipeline, own, parse_schedule(pipeline, positional, candidate.schedule)),
            respell(candidate.config, positional, own)};
  }

  Candidate adapted(const Target& target, const Candidate& other) const override {
    const auto all = schedules_of(kernel_, target, {});
    const Point point = adapt(all->knobs.space(), other.config);
    return {all->knobs.space().identify(point).value_or(""), all->knobs.values_at(point)};
  }

  // Inputs may be read in part, a loop over integers may have a closed form, and a condition may
  // rule out nearly all terms.
  double unavoidable_ms(double peak) const override {
    double written = 0;
    for (const Tensor& tensor : timed().tensors) {
      if (tensor.role == TensorRole::out) written += static_cast<double>(tensor.bytes());
    }
    const bool may_fold = std::ranges::any_of(kernel_.nodes, [](const Node& node) {
      return node.op == Op::where || (is_reduction(node.op) && !is_float(node.type));
    });
    return std::max(written / peak / 1e6, may_fold ? 0 : least_ms({.gflops = peak}));
  }

  // Generator 2 mended float `//` and the rounding of wide numbers to 16 bits, and may round a
  // weight to 16 bits before it is rescaled. Generator 1 also runs no prepare step.
  int oldest_checker() const override {
    const std::vector<bool> is_weight = find_weights(kernel_);
    const auto narrows = [&](NodeId value, DType to) {
      return (kernel_.nodes[value].type != DType::f32 || is_weight[value]) &&
             (to == DType::f16 || to == DType::bf16);
    };
    const auto changed = [&](const Node& node) {
      return (node.op == Op::floor_div && is_float(node.type)) ||
             (node.op == Op::cast && narrows(node.operands[0], node.cast_to));
    };
    const auto stores_narrower = [&](const Statement& statement) {
      return narrows(statement.value, kernel_.tensors[statement.target].type);
    };
    const bool is_mended = std::ranges::any_of(kernel_.nodes, changed) ||
                           std::ranges::any_of(kernel_.statements, stores_narrower);
    return is_mended || kernel_.has_constants() || timed_ ? 2 : 1;
  }

  std::vector<KernelPart> parts() const override {
    if (!timed_) return {};
    const std::vector<Kernel> own = parts_of(kernel_);
    if (own.size() == 1 && own[0].run_time_sizes == kernel_.run_time_sizes) return {};
    return mapped(own, [&](const Kernel& part) {
      return KernelPart{part, ranges_text(kernel_, part)};
    });
  }

 private:
  const Kernel& timed() const { return timed_ ? *timed_ : kernel_; }

  Kernel kernel_;
  std::optional<Kernel> timed_;  // If it has run-time sizes.
};

}  // namespace

Tunable::Tunable(Kernel formula) : kind_(std::make_shared<Formula>(std::move(formula))) {}

std::vector<std::string_view> space_names() { return {kKoptSpace}; }

Program generate(const Kernel& kernel, const Target& target, std::string_view schedule) {
  const Pipeline pipeline = pipeline_for(kernel, schedule);
  const Schedule legal = parse_legal(pipeline, Spelling::positional, schedule, target);
  Program program = render(lower(pipeline, legal, target), target);
  const SizePoint timed = timed_point(kernel);
  program.scalars.assign(timed.begin(), timed.end());
  program.tiles = run_time_steps(legal.applied_to(pipeline), legal);
  return program;
}

std::string named_schedule(const Kernel& kernel, std::string_view schedule) {
  return respell(kernel, schedule, Spelling::positional, Spelling::named);
}

std::string positional_schedule(const Kernel& kernel, std::string_view schedule) {
  return respell(kernel, schedule, Spelling::named, Spelling::positional);
}

Explanation explain(const Kernel& kernel, const Target& target, const KnobChoices& space,
                    std::string_view schedule, std::string_view named_space) {
  const Pipeline pipeline = pipeline_for(kernel, schedule);
  Explanation explanation{
      schedules_of(kernel, target, {.space = space, .named_space = std::string(named_space)})
          ->knobs.named_knobs()};
  const Schedule legal = parse_legal(pipeline, Spelling::positional, schedule, target);
  if (target.is_gpu()) explanation.tensor_cores = explain_tensor_cores(pipeline, legal, target);
  lower(pipeline, legal, target, [&](std::string_view pass, const LoopNest& nest) {
    explanation.passes.push_back({std::string(pass), print_loop_nest(nest)});
  });
  return explanation;
}

}  // namespace kerntune
