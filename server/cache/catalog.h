// The cache is the store as clients see it. This folder gives the answers that need no measuring:
// which target a query means, and what is stored for it. It also exports, imports and prunes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "db/store.h"
#include "proto/tuner_types.h"

namespace kerntune {

// Whether the two differ at most in threads, cache mode, TF32 and Winograd.
bool same_device(const Target& a, const Target& b);

// Whether a worker's offer is a GPU, and not OpenCL on its CPU, whose cache is warm by default.
bool offers_gpu(const Device& device);

// The query's exact target, or else that of the first of the best kind among the `live` devices
// that match. Throws InputError for a malformed selector or for TF32 beyond CUDA, as do all that
// take a query.
std::optional<Target> resolve_live(const TargetQuery& query, const std::vector<Device>& live);
// As resolve_live(), and failing that, the most recently seen match among stored targets.
std::optional<Target> resolve(const TargetQuery& query, const std::vector<Device>& live,
                              Store& store);

// What resolve() gives, with the names that the store knows it by.
struct ResolvedTarget {
  std::optional<Target> target;
  std::string key;
  int64_t id = 0;  // 0 if nothing is stored for it.
  // The other stored targets of the same device, with their ids.
  std::vector<std::pair<Target, int64_t>> variants{};
};
ResolvedTarget resolve_for_lookup(const TargetQuery& query, const std::vector<Device>& live,
                                  Store& store);

// A result with status `missing`, which names the kernel.
KernelResult missing_result(const Tunable& kernel, int index, const std::optional<Target>& target);
// Tells such a result of the target's variants that do have a winner.
void note_variants(KernelResult& result, const ResolvedTarget& on, Store& store);
// Turns such a result into a found one, in the kernel's own names.
void set_score(KernelResult& result, const Tunable& kernel, const Score& score);

// The stored winner, with a program that can be trusted: its own, or else a new one from its
// schedule. Empty if there is none, or if this generator cannot follow that schedule.
std::optional<Winner> winner_to_serve(const CacheKey& key, const Tunable& kernel,
                                      const Target& target, Store& store);
// Throws DatabaseError if it is missing or damaged.
Tunable load_kernel(const std::string& key, Store& store);

std::vector<KernelResult> look_up(const LookupRequest& request, const std::vector<Device>& live,
                                  Store& store);
// The same, where the request's target is resolved already.
std::vector<KernelResult> look_up_on(const ResolvedTarget& on, const LookupRequest& request,
                                     Store& store);
TrialList list_trials(const Tunable& kernel, const TargetQuery& query,
                      const std::vector<Device>& live, Store& store, bool include_context);
// Empty unless both the kernel and the target are stored.
std::optional<KernelRecord> find_record(const CacheKey& key, Store& store);
// The `live` ones, then those that only the store knows.
std::vector<Device> list_devices(std::vector<Device> live, Store& store);

}  // namespace kerntune
