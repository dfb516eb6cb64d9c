// The three ways to answer a look-up: by kernel, by key, and from a similar kernel.
#include <fmt/format.h>

#include "proto/kernel_bytes.h"
#include "server/cache/catalog.h"
#include "server/cache/parts.h"
#include "tuner/base/error.h"
#include "tuner/base/hash.h"

namespace kerntune {
namespace {

constexpr size_t kKeyDigits = 64;

void adapt_nearest(KernelResult& result, const Tunable& kernel, const ResolvedTarget& on,
                   bool include_program, Store& store) {
  if (!on.target) return;
  std::optional<std::string> key = store.most_similar_kernel(kernel->likeness(), on.id);
  std::string target = on.key;
  std::string where;
  // A formula's heuristic knows the device, and so beats another device's winner. A default does
  // not.
  if (!key && kernel->source() != nullptr) {
    for (const StoredTarget& other : store.targets()) {
      target = target_key(other.target);
      where = " on " + describe(other.target);
      key = store.most_similar_kernel(kernel->likeness(), store.target_id(target));
      if (key) break;
    }
  }
  if (!key) return;
  const std::optional<Winner> winner = store.winner({*key, target});
  const std::optional<StoredKernel> donor = store.kernel(*key);
  if (!winner || !donor) return;
  const Candidate adapted = kernel->adapted(*on.target, winner->score.candidate);
  const Candidate named = kernel->named(adapted);
  result.status = ResultStatus::found;
  result.schedule = named.schedule;
  result.config = named.config;
  result.adapted_from = name_with_sizes(kernel_from_bytes(donor->definition)) + where;
  result.parameters = kernel->parameters(named.schedule);
  if (include_program) result.program = kernel->program(*on.target, adapted.schedule);
}

KernelResult by_kernel(const Tunable& kernel, int index, const ResolvedTarget& on,
                       const LookupRequest& request, Store& store) {
  KernelResult result = missing_result(kernel, index, on.target);
  const CacheKey key{result.key, on.key};
  if (std::optional<Winner> winner = request.include_program && on.target
                                         ? winner_to_serve(key, kernel, *on.target, store)
                                         : store.winner(key)) {
    set_score(result, kernel, winner->score);
    result.cached = true;
    result.stale = winner->stale();
    if (request.include_program) result.program = std::move(winner->program);
  } else {
    note_variants(result, on, store);
    if (request.nearest) adapt_nearest(result, kernel, on, request.include_program, store);
  }
  return result;
}

KernelResult by_key(const std::string& key, int index, const ResolvedTarget& on,
                    bool include_program, Store& store) {
  if (!is_sha256(key)) {
    throw InputError(fmt::format(
        "keys[{}] is not a kernel's key, which has {} lower-case hex digits", index, kKeyDigits));
  }
  KernelResult result{.index = index, .key = key};
  // All results have the same target, which would be most of a batch's bytes.
  if (index == 0) result.target = on.target;
  std::optional<WinnerSummary> summary = store.winner_summary(key, on.id);
  if (!summary) return result;
  if (include_program) {
    std::optional<Winner> winner = store.winner({key, on.key});
    if (winner && winner->program.source.empty()) {
      winner = winner_to_serve({key, on.key}, load_kernel(key, store), on.target.value(), store);
    }
    if (!winner) return result;
    summary->schedule = winner->score.candidate.schedule;
    result.stale = winner->stale();
    result.program = std::move(winner->program);
  }
  result.status = ResultStatus::found;
  result.schedule = std::move(summary->schedule);
  result.time_ms = summary->time_ms;
  result.baseline_ms = summary->baseline_ms;
  result.cached = true;
  result.stale |= summary->generator < kGeneratorVersion;
  return result;
}

}  // namespace

std::vector<KernelResult> look_up_on(const ResolvedTarget& on, const LookupRequest& request,
                                     Store& store) {
  if (!request.keys.empty() && !request.kernels.empty()) {
    throw InputError("a look-up takes kernels or keys, not both");
  }
  if (!request.keys.empty() && request.nearest) {
    throw InputError("`nearest` needs the kernels themselves, not their keys");
  }
  std::vector<KernelResult> results;
  results.reserve(request.kernels.size() + request.keys.size());
  const Roofline roofline = request.kernels.empty() ? Roofline{} : store.roofline(on.key);
  Parts parts(request.kernels);
  for (int index = 0; index < std::ssize(parts.all()); ++index) {
    const Tunable& kernel = parts.all()[index].kernel;
    KernelResult result = by_kernel(kernel, index, on, request, store);
    if (!roofline.empty()) result.roofline_ms = kernel->least_ms(roofline);
    if (auto whole = parts.add(index, std::move(result))) results.push_back(std::move(*whole));
  }
  for (const std::string& key : request.keys) {
    results.push_back(
        by_key(key, static_cast<int>(results.size()), on, request.include_program, store));
  }
  return results;
}

}  // namespace kerntune
