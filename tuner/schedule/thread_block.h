// What a GPU schedule makes of one block: its threads, and the resources that they take.
#pragma once

#include <cstdint>
#include <vector>

#include "tuner/schedule/matrix_product.h"

namespace kerntune {

// A `local` or `group` loop, as a digit of a thread's number.
struct ThreadDigit {
  int64_t stride = 1;
  int64_t extent = 1;
  bool is_group = false;
  // How many neighbouring values combine by warp shuffles. The rest go through shared memory.
  int64_t shuffled = 1;
};

struct ThreadBlock {
  int64_t threads = 1;
  std::vector<ThreadDigit> digits;  // In the loops' order, so the last has the least stride.

  // The partial results that each output has after the shuffles.
  int64_t unshuffled_parts() const;
  // How many values go through shared memory for each output of a thread's tile.
  int64_t shared_slots() const;
};

// `loops` may hold other roles too. The extents of its threads must have a modest product.
ThreadBlock thread_block_of(const std::vector<Loop>& loops, const Target& target);

// The outputs in a thread's tile, or the matrices of them in a warp's.
int64_t tile_outputs(const Stage& stage, const StageSchedule& schedule);

int64_t shared_bytes_of(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule,
                        const Target& target);

// Roughly what a thread's sums, operands and prefetched values take, and whether the device has it.
int64_t registers_of(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule,
                     const Target& target);
bool fits_registers(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule,
                    const Target& target);

}  // namespace kerntune
