#include "server/cache/unban.h"

#include <map>

#include "server/cache/catalog.h"
#include "server/cache/device_selector.h"

namespace kerntune {
namespace {

// Returns whether a deposed winner got its title back.
bool reinstate(const CacheKey& key, const Target& target, Store& store) {
  std::vector<Winner> deposed = store.take_deposed(key);
  if (deposed.empty()) return false;
  Winner& fastest = deposed.front();
  const std::optional<Winner> holder = store.winner(key);
  if (holder && holder->score.time_ms <= fastest.score.time_ms) return false;
  try {
    fastest.program =
        load_kernel(key.kernel, store)->program(target, fastest.score.candidate.schedule);
  } catch (const InputError&) {
    return false;
  }
  store.set_winner(key, fastest);
  return true;
}

}  // namespace

UnbanReport lift_bans(const std::string& db_path, const UnbanOptions& options) {
  const DeviceSelector selector(options.device);
  Store store(open_existing_database(db_path, Access::read_write));
  std::map<std::string, Target> targets;
  for (const StoredTarget& stored : store.targets()) {
    if (selector.matches(stored.target, stored.device_index)) {
      targets.emplace(target_key(stored.target), stored.target);
    }
  }
  // Finding them reads every trial, which must not keep a daemon waiting.
  const std::vector<CacheKey> keys = store.keys_with_bans();
  UnbanReport report;
  Transaction transaction = store.transaction();
  for (const CacheKey& key : keys) {
    if (!targets.contains(key.target)) continue;
    if (options.kernel_keys && !options.kernel_keys->contains(key.kernel)) continue;
    report.schedules += store.lift_bans(key);
    report.winners += reinstate(key, targets.at(key.target), store) ? 1 : 0;
  }
  transaction.commit();
  return report;
}

}  // namespace kerntune
