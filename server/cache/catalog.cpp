#include "server/cache/catalog.h"

#include <fmt/format.h>

#include <algorithm>

#include "proto/kernel_bytes.h"
#include "server/cache/device_selector.h"
#include "tuner/base/error.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune {
namespace {

// `device` holds the defaults.
Target as_queried(Target device, const TargetQuery& query) {
  if (query.threads > 0 && !device.is_gpu()) device.threads = query.threads;
  if (query.cache) device.cache = *query.cache;
  device.tf32 = query.tf32 || (query.exact && query.exact->tf32);
  device.winograd = query.winograd || (query.exact && query.exact->winograd);
  return device;
}

// TF32 narrows the best on offer to CUDA, and Winograd to a CPU.
DeviceSelector selector_of(const TargetQuery& query) {
  const std::string implied = query.tf32 ? "cuda" : query.winograd ? "cpu" : "";
  DeviceSelector selector(query.selector.empty() ? implied : query.selector);
  const std::optional<DeviceKind> kind = query.exact ? query.exact->kind : selector.kind();
  if (query.tf32 && kind != DeviceKind::cuda) throw InputError("only a CUDA device has TF32");
  if (query.winograd && kind != DeviceKind::cpu)
    throw InputError("only a CPU has Winograd's algorithm");
  return selector;
}

// Lower is better.
int rank_of(const Device& device) {
  if (device.target.kind == DeviceKind::opencl) return offers_gpu(device) ? 1 : 3;
  return device.target.kind == DeviceKind::cuda ? 0 : 2;
}

// What the worker that measured for this target offered.
Device device_of(const StoredTarget& stored) {
  Device device{.target = stored.target, .index = stored.device_index};
  device.target.threads = stored.cores;
  device.target.cache = stored.default_cache;
  device.target.tf32 = device.target.winograd = false;
  return device;
}

// Another release's schedule may not parse in this one, and is then shown as it is stored.
Candidate in_own_names(const Tunable& kernel, const Candidate& candidate) {
  try {
    return kernel->named(candidate);
  } catch (const InputError&) {
    return candidate;
  }
}

std::vector<KernelResult> winners_elsewhere(const Tunable& kernel, const CacheKey& here,
                                            Store& store) {
  std::vector<KernelResult> results;
  for (const StoredTarget& stored : store.targets()) {
    const CacheKey key{here.kernel, target_key(stored.target)};
    const std::optional<Winner> winner =
        key.target == here.target ? std::nullopt : store.winner(key);
    if (!winner) continue;
    KernelResult& result = results.emplace_back(missing_result(kernel, 0, stored.target));
    set_score(result, kernel, winner->score);
    result.cached = true;
    result.stale = winner->stale();
  }
  std::ranges::stable_sort(results, {}, &KernelResult::time_ms);
  return results;
}

}  // namespace

bool same_device(const Target& a, const Target& b) {
  return a.kind == b.kind && a.model == b.model && a.isa == b.isa && a.compiler == b.compiler &&
         a.flags == b.flags && a.driver == b.driver;
}

bool offers_gpu(const Device& device) {
  return device.target.is_gpu() && device.target.cache == CacheMode::cold;
}

std::optional<Target> resolve_live(const TargetQuery& query, const std::vector<Device>& live) {
  const DeviceSelector selector = selector_of(query);
  if (query.exact) return as_queried(*query.exact, query);
  const Device* best = nullptr;
  for (const Device& device : live) {
    if (!selector.matches(device.target, device.index)) continue;
    if (best == nullptr || rank_of(device) < rank_of(*best)) best = &device;
  }
  if (best == nullptr) return std::nullopt;
  return as_queried(best->target, query);
}

std::optional<Target> resolve(const TargetQuery& query, const std::vector<Device>& live,
                              Store& store) {
  if (std::optional<Target> target = resolve_live(query, live)) return target;
  const DeviceSelector selector = selector_of(query);
  std::optional<Target> without_results;
  for (const StoredTarget& stored : store.targets()) {
    if (!selector.matches(stored.target, stored.device_index)) continue;
    Target target = as_queried(device_of(stored).target, query);
    if (target == stored.target) return target;
    if (!without_results) without_results = std::move(target);
  }
  return without_results;
}

ResolvedTarget resolve_for_lookup(const TargetQuery& query, const std::vector<Device>& live,
                                  Store& store) {
  ResolvedTarget resolved{.target = resolve(query, live, store)};
  if (!resolved.target) return resolved;
  resolved.key = target_key(*resolved.target);
  resolved.id = store.target_id(resolved.key);
  for (const StoredTarget& other : store.targets()) {
    if (!same_device(other.target, *resolved.target)) continue;
    const int64_t id = store.target_id(target_key(other.target));
    if (id != resolved.id) resolved.variants.emplace_back(other.target, id);
  }
  return resolved;
}

void note_variants(KernelResult& result, const ResolvedTarget& on, Store& store) {
  for (const auto& [target, id] : on.variants) {
    if (store.winner_summary(result.key, id)) result.stored_for.push_back(target);
  }
}

std::optional<Winner> winner_to_serve(const CacheKey& key, const Tunable& kernel,
                                      const Target& target, Store& store) {
  std::optional<Winner> winner = store.winner(key);
  if (!winner || !winner->program.source.empty()) return winner;
  try {
    winner->program = kernel->program(target, winner->score.candidate.schedule);
  } catch (const InputError&) {
    return std::nullopt;
  }
  return winner;
}

Tunable load_kernel(const std::string& key, Store& store) try {
  Tunable kernel = kernel_from_bytes(store.kernel(key).value_or(StoredKernel{}).definition);
  if (kernel->key() != key) throw InputError("its definition has another key");
  return kernel;
} catch (const InputError& error) {
  throw DatabaseError(store.connection().path(),
                      fmt::format("is corrupt: kernel {}: {}", key, error.what()));
}

KernelResult missing_result(const Tunable& kernel, int index, const std::optional<Target>& target) {
  return {.index = index,
          .kernel = kernel->name(),
          .sizes = kernel->sizes(),
          .key = kernel->key(),
          .target = target,
          .repeat = kernel->repeat(),
          .generator = kGeneratorVersion,
          .checked_against = std::string(kernel->checked_against())};
}

void set_score(KernelResult& result, const Tunable& kernel, const Score& score) {
  Candidate named = in_own_names(kernel, score.candidate);
  const Work work = kernel->work();
  result.status = ResultStatus::found;
  result.parameters = kernel->parameters(named.schedule);
  result.schedule = std::move(named.schedule);
  result.config = std::move(named.config);
  result.time_ms = score.time_ms;
  result.baseline_ms = score.baseline_ms;
  result.spread = score.spread;
  result.gflops = work.operations / score.time_ms / 1e6;
  result.gbps = work.bytes / score.time_ms / 1e6;
}

std::vector<KernelResult> look_up(const LookupRequest& request, const std::vector<Device>& live,
                                  Store& store) {
  return look_up_on(resolve_for_lookup(request.target, live, store), request, store);
}

TrialList list_trials(const Tunable& kernel, const TargetQuery& query,
                      const std::vector<Device>& live, Store& store, bool include_context) {
  TrialList list{.target = resolve(query, live, store)};
  const CacheKey key{kernel->key(), list.target ? target_key(*list.target) : ""};
  if (include_context) {
    list.roofline = store.roofline(key.target);
    list.elsewhere = winners_elsewhere(kernel, key, store);
    list.exhausted = std::ranges::any_of(store.searches(key), [&](const StoredSearch& search) {
      return search.generator == kGeneratorVersion && search.ending == SearchEnding::exhausted &&
             search.space == KernelSearch(kernel, list.target.value(), {}).space_key();
    });
  }
  if (!list.target) return list;
  list.searched = std::ranges::any_of(store.searches(key), [](const StoredSearch& search) {
    return search.generator == kGeneratorVersion && search.ending != SearchEnding::stopped &&
           search.had.trials > 1;
  });
  for (const StoredTrial& trial : store.trials(key)) {
    Candidate named = in_own_names(kernel, trial.candidate);
    list.trials.push_back({.phase = trial.phase,
                           .schedule = std::move(named.schedule),
                           .config = std::move(named.config),
                           .measurement = trial.measurement,
                           .stale = trial.generator < kGeneratorVersion,
                           .created = trial.created});
  }
  return list;
}

std::optional<KernelRecord> find_record(const CacheKey& key, Store& store) {
  const std::optional<StoredKernel> stored = store.kernel(key.kernel);
  for (const StoredTarget& known : store.targets()) {
    if (!stored || target_key(known.target) != key.target) continue;
    const Tunable kernel = kernel_from_bytes(stored->definition);
    const LookupRequest request{{kernel}, {.exact = known.target}, /*include_program=*/true};
    return KernelRecord{kernel, look_up(request, {}, store).at(0),
                        list_trials(kernel, request.target, {}, store, /*include_context=*/true)};
  }
  return std::nullopt;
}

std::vector<Device> list_devices(std::vector<Device> live, Store& store) {
  std::vector<Device> devices = std::move(live);
  for (const StoredTarget& stored : store.targets()) {
    const auto is_listed = [&](const Device& known) {
      return same_device(known.target, stored.target);
    };
    if (std::ranges::none_of(devices, is_listed)) devices.push_back(device_of(stored));
  }
  return devices;
}

}  // namespace kerntune
