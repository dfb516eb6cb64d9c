#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "db/result_list.h"
#include "proto/tuner_types.h"

namespace kerntune {

// Answers the questions of catalog.h from a pool of read connections, so that they wait neither for
// each other nor for a writer. A missing database counts as empty until it appears. Each answer is
// from one snapshot. Thread-safe.
class CacheReader {
 public:
  // Opens nothing yet.
  explicit CacheReader(std::string db_path);
  ~CacheReader();

  std::vector<KernelResult> lookup(const LookupRequest& request, const std::vector<Device>& live);
  TrialList trials(const Tunable& kernel, const TargetQuery& query, const std::vector<Device>& live,
                   bool include_context = false);
  std::vector<Device> devices(const std::vector<Device>& live);
  std::optional<KernelRecord> record(const std::string& kernel_key, const std::string& target_key);
  // With every stored target.
  std::pair<ResultList, std::vector<Target>> results(const ResultQuery& query);

 private:
  struct Session;

  template <typename Read>
  auto with_session(const Read& read);

  const std::string db_path_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Session>> idle_;
};

}  // namespace kerntune
