#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "proto/worker_types.h"
#include "tuner/search/kernel_search.h"

namespace kerntune {

// A candidate with its code.
struct Contender {
  Candidate candidate;
  Program program;
};

// The contenders that await a result. Each keeps its id however often it is leased, so the first
// result wins, whichever worker sends it.
class TrialQueue {
 public:
  // Ids count up from `first_id`.
  explicit TrialQueue(uint64_t first_id) : next_id_(first_id) {}

  size_t size() const { return waiting_.size(); }
  bool empty() const { return waiting_.empty(); }
  void clear() { waiting_.clear(); }
  void add(std::vector<Contender> contenders);

  // Leases up to `count` of the oldest trials, in place of any earlier lease. Unless `together`, a
  // trial that a worker was lost with goes alone, so that further losses are its own.
  std::vector<Trial> lease(size_t count, bool together);
  // Removes the trial. Empty if it has had a result already, or is not from this queue.
  std::optional<Contender> settle(uint64_t id);
  // Counts a loss against the unsettled trials of the last lease. Returns the highest count.
  int count_loss();

 private:
  struct Waiting {
    uint64_t id = 0;
    Contender contender;
    bool leased = false;
    int losses = 0;
  };

  uint64_t next_id_;
  std::vector<Waiting> waiting_;
};

}  // namespace kerntune
