#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "db/open.h"
#include "db/records.h"
#include "db/sqlite.h"

namespace kerntune {

// The wall clock, as the database spells moments.
int64_t unix_milliseconds();

// Trials, searches and winners in one SQLite file, which other processes may use at the same time.
// Every method throws DatabaseError on failure. Not thread-safe.
class Store {
 public:
  explicit Store(const std::string& path, Access access = Access::read_write);
  explicit Store(Connection connection) : connection_(std::move(connection)) {}

  // For the tables that other classes look after.
  Connection& connection() { return connection_; }

  // Makes the calls up to its commit() one atomic step. Outside one, each write is its own.
  Transaction transaction() { return Transaction(connection_); }

  // A kernel and a target must be added before anything is filed under their keys.
  // `definition` is the serialised kerntune.v1.Kernel. A known kernel is left as it is.
  void add_kernel(const Tunable& kernel, std::string_view definition);
  void add_kernel(const StoredKernel& kernel);
  std::optional<StoredKernel> kernel(std::string_view key);
  // Also marks the target as the most recently seen.
  void add_target(const StoredTarget& stored);
  // Marks the targets on this device and compiler as seen, whatever options they were tuned with.
  void mark_seen(const Target& device);
  // The most recently seen first.
  std::vector<StoredTarget> targets();
  // The row's number, or 0 for an unknown target.
  int64_t target_id(std::string_view key);
  // Empty until one is set.
  Roofline roofline(std::string_view target_key);
  void set_roofline(std::string_view target_key, const Roofline& roofline);

  void add_trial(const CacheKey& key, const StoredTrial& trial);
  // Oldest first. A count of 0 or more takes only that many of the latest.
  std::vector<StoredTrial> trials(const CacheKey& key, int count = -1);

  void add_search(const CacheKey& key, const StoredSearch& search);
  // Those of this generator version over `space`, oldest first.
  std::vector<StoredSearch> searches(const CacheKey& key, std::string_view space);
  // Those of every version and space.
  std::vector<StoredSearch> searches(const CacheKey& key);

  // One whose schedule is damaged counts as missing.
  std::optional<Winner> winner(const CacheKey& key);
  std::optional<WinnerSummary> winner_summary(std::string_view kernel_key, int64_t target_id);
  // The key of a kernel that has a winner on the target and the same structure or, failing that,
  // the same outline. Of those near in scale, it is the closest in shape.
  std::optional<std::string> most_similar_kernel(const Likeness& likeness, int64_t target_id);
  // Up to `count` such kernels, the closest first. Another structure only adds to the distance.
  std::vector<Relative> similar_kernels(const Likeness& likeness, int64_t target_id, size_t count);
  // The keys of up to `count` kernels of that structure that have a winner, the latest first.
  std::vector<std::string> kernels_of_structure(int64_t structure, int64_t target_id, int count);
  void set_winner(const CacheKey& key, const Winner& winner);
  // Moves it among the deposed, and forgets the searches that it won, so that the kernel is
  // searched again.
  void depose_winner(const CacheKey& key);
  // Makes the winner, searches and trials stale, but for those that ban a schedule.
  void retract_times(const CacheKey& key);

  // The kernels and targets that have a banned schedule or a deposed winner.
  std::vector<CacheKey> keys_with_bans();
  // Makes the trials that ban schedules stale, and returns how many schedules they banned.
  int64_t lift_bans(const CacheKey& key);
  // Removes the deposed winners, and returns them without their programs, fastest first.
  std::vector<Winner> take_deposed(const CacheKey& key);

  // The kernels' names of the winners that fail a checksum. It reads them all.
  std::vector<std::string> damaged_winners();

 private:
  // Later than every stored sighting, even if the wall clock has gone back.
  int64_t next_sighting();
  // A database that is only read may be of an older version, until another process migrates it.
  bool has_version(int64_t least);
  bool has_checksums() { return has_version(3); }

  Connection connection_;
  int64_t version_ = 0;
};

}  // namespace kerntune
