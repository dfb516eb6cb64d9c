#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "proto/worker_types.h"
#include "server/tuning/recipe.h"

namespace kerntune {

// The contenders that await a result. Each keeps its id however often it is leased, so the first
// result wins, whichever worker sends it.
class TrialQueue {
 public:
  size_t size() const { return waiting_.size(); }
  bool empty() const { return waiting_.empty(); }
  size_t unleased() const;
  const Contender* find(uint64_t id) const;
  void clear() { waiting_.clear(); }
  // Takes ids from `next_id`, counting up.
  void add(std::vector<Contender> contenders, uint64_t& next_id);

  // Leases up to `count` of the oldest trials that no batch holds. Unless `together`, a trial that
  // a worker was lost with goes alone, so that further losses are its own.
  std::vector<Trial> lease(uint64_t batch, size_t count, bool together);
  // Removes the trial. Empty if it has had a result already, or is not from this queue.
  std::optional<Contender> settle(uint64_t id);
  // Frees the batch's unsettled trials.
  void take_back(uint64_t batch);
  // Counts a loss against them, and removes those that have reached the limit. Returns how many.
  size_t count_loss(uint64_t batch, int limit);

 private:
  struct Waiting {
    uint64_t id = 0;
    Contender contender;
    uint64_t batch = 0;  // That holds it, or 0.
    int losses = 0;
  };

  std::vector<Waiting> waiting_;
};

}  // namespace kerntune
