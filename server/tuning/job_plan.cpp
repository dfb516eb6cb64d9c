#include "server/tuning/job_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "tuner/target/foreign_target.h"

namespace kerntune {
namespace {

constexpr double kDefaultSecondsPerKernel = 10;
constexpr double kMaxSeconds = 366 * 24 * 3600;
constexpr size_t kMaxClientLength = 300;
constexpr size_t kMaxKernels = 10'000;

void check_seconds(double seconds, std::string_view what) {
  if (seconds >= 0 && seconds <= kMaxSeconds) return;
  throw InputError(fmt::format("the {} must be between 0 s and a year, not {} s", what, seconds));
}

// An empty name asks for the default.
void check_name(std::string_view name, const std::vector<std::string_view>& known,
                std::string_view what) {
  if (name.empty() || std::ranges::find(known, name) != known.end()) return;
  throw InputError(
      fmt::format("unknown {} '{}'; use one of: {}", what, name, fmt::join(known, ", ")));
}

// The options for each kernel, with only those knobs of the space that it has.
std::vector<SearchOptions> options_by_kernel(const TuneRequest& request,
                                             const std::vector<KernelPart>& parts,
                                             const Target& target) {
  std::vector<SearchOptions> options(parts.size(), request.search);
  for (size_t i = 0; i < parts.size(); ++i)
    options[i].schedule = schedule_for(parts[i], request.search.schedule);
  // A single kernel's search refuses an unknown knob itself, and can list the known ones.
  if (request.search.space.empty() || options.size() == 1) return options;
  std::set<std::string> known_to_any;
  for (size_t i = 0; i < options.size(); ++i) {
    std::set<std::string> known;
    const CandidateSpace whole = parts[i].kernel->candidates(target, {});
    for (const Knob& knob : whole.named_knobs) known.insert(knob.name);
    std::erase_if(options[i].space, [&](const auto& knob) { return !known.contains(knob.first); });
    known_to_any.merge(known);
  }
  for (const auto& [knob, values] : request.search.space) {
    if (known_to_any.contains(knob)) continue;
    throw InputError(fmt::format(
        "the space names the knob '{}', which none of the kernels has; `kerntune explain` lists "
        "a kernel's knobs",
        knob));
  }
  return options;
}

KernelSearch search_of(const KernelPart& part, const Target& target, const SearchOptions& options) {
  const Tunable& kernel = part.kernel;
  try {
    return {kernel, target, options};
  } catch (const InputError& error) {
    if (!part.ranges.empty())
      throw InputError(fmt::format("{}[{}]: {}", kernel->name(), part.ranges, error.what()));
    if (std::string_view(error.what()).find("kernel " + kernel->name()) != std::string_view::npos)
      throw;
    throw InputError(fmt::format("kernel {}: {}", kernel->name(), error.what()));
  }
}

// One of the request's kernels, and the later ones that its search answers too.
struct Distinct {
  KernelSearch search;
  bool narrowed = false;
  std::optional<Rival> rival{};
  std::vector<int> indices{};
};

std::optional<Rival> rival_of(const TuneRequest& request, const Parts& parts, int index) {
  if (request.against.empty()) return std::nullopt;
  return rival_among({&request.against[parts.owner(index)], 1}, parts.all()[index].kernel);
}

std::vector<Distinct> distinct_kernels(const TuneRequest& request, const Parts& whole,
                                       const Target& target) {
  const std::vector<KernelPart>& parts = whole.all();
  const std::vector<SearchOptions> options = options_by_kernel(request, parts, target);
  std::vector<Distinct> distinct;
  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < options.size(); ++i) {
    const SearchOptions& own = options[i];
    // Under other names, one space or schedule can mean something else to an equal kernel.
    KernelSearch search = search_of(parts[i], target, own);
    const std::optional<Rival> rival = rival_of(request, whole, static_cast<int>(i));
    const auto [position, added] = positions.emplace(
        parts[i].kernel->key() + search.space_key() + (rival ? rival->kernel->key() : ""),
        distinct.size());
    const bool narrowed = !own.space.empty() || !own.named_space.empty() || !own.schedule.empty();
    if (added) distinct.push_back({std::move(search), narrowed, rival});
    distinct[position->second].indices.push_back(static_cast<int>(i));
  }
  return distinct;
}

}  // namespace

void check_request(const TuneRequest& request) {
  if (request.kernels.empty() || request.kernels.size() > kMaxKernels) {
    throw InputError(
        fmt::format("a job takes 1 to {} kernels, not {}", kMaxKernels, request.kernels.size()));
  }
  if (!request.against.empty() &&
      (!request.verify || request.against.size() != request.kernels.size()))
    throw InputError("`against` is for `verify`, and needs an entry for each kernel");
  if (device_of_sources(request.against) && !device_of_sources(request.kernels))
    throw InputError("a formula cannot be raced against source");
  check_seconds(request.time_limit_seconds, "time limit");
  check_seconds(request.trial_timeout_seconds, "trial timeout");
  if (request.trials < 0) throw InputError("the number of trials must not be negative");
  if (std::abs(int64_t{request.priority}) > kMaxPriority) {
    throw InputError(fmt::format("the priority must be from -{0} to {0}, not {1}", kMaxPriority,
                                 request.priority));
  }
  if (request.client.size() > kMaxClientLength) throw InputError("the client's name is too long");
  // A job stores its target, and what is stored must be fit to export.
  if (request.target.exact) check_labels(*request.target.exact);
  check_strategy(request.search.strategy);
  check_name(request.search.named_space, space_names(), "space");
}

JobPlan make_job_plan(JobContext& job) {
  const TuneRequest& request = job.request;
  JobPlan plan{Parts(request.kernels)};
  if (plan.parts.all().size() > kMaxKernels) {
    throw InputError(fmt::format("the run-time sizes give {} parts, but a job takes {}",
                                 plan.parts.all().size(), kMaxKernels));
  }
  std::vector<Distinct> distinct = distinct_kernels(request, plan.parts, job.target);
  const bool by_default = request.time_limit_seconds == 0 && request.trials == 0;
  // Cached kernels count in the share, so that a request grants the same whatever is stored.
  const double share = request.time_limit_seconds / static_cast<double>(distinct.size());
  const Effort granted{by_default ? kDefaultSecondsPerKernel : share, request.trials};
  double turns = 0;
  for (auto& [search, narrowed, rival, indices] : distinct) {
    const Tunable& kernel = plan.parts.all()[indices.front()].kernel;
    std::unique_ptr<Task> task = request.verify
                                     ? make_verify_task(job, kernel, std::move(search), rival)
                                     : make_search_task(job, kernel, std::move(search), narrowed,
                                                        granted, plan.tasks.size());
    const bool cached = task->is_done();
    turns += !cached || task->trials() > 0 ? 1 : 0;
    if (cached) plan.trials_of_finished += task->trials();
    (cached ? plan.cached : plan.tasks).push_back({std::move(task), std::move(indices)});
  }
  if (!request.verify) {
    plan.time_limit_seconds =
        by_default ? kDefaultSecondsPerKernel * turns : request.time_limit_seconds;
  }
  return plan;
}

}  // namespace kerntune
