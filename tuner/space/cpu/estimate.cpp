// Counts the cycles of a CPU schedule: its tile, its copies, and its traffic through the caches.
#include "tuner/space/cpu/estimate.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "tuner/base/interval.h"
#include "tuner/space/estimator.h"

namespace kerntune {
namespace {

constexpr double kLatency = 4;
constexpr double kDivisionCycles = 2;
constexpr int64_t kPageBytes = 4096;
constexpr double kLineBytes = 64;
// Lines that lie a multiple of a page apart share a set of L1, which keeps this many of them while
// the other operands pass through.
constexpr double kRowsInSet = 7;
constexpr double kL2LoadCycles = 2;
constexpr double kTestCycles = 0.4;
constexpr int64_t kLongLoop = 64;
constexpr double kUsableCacheShare = 0.75;
// What prefetching leaves of the time to bring a byte from L2, and from beyond it.
constexpr double kL2CyclesPerByte = 1.0 / 160;
constexpr double kMemoryCyclesPerByte = 1.0 / 24;
constexpr double kTileStartCycles = 15;
constexpr double kTeamCycles = 6000;
// A tile slows down with each operation beyond the first of these, by its share of the second.
constexpr double kFreeInstructions = 64;
constexpr double kCachedInstructions = 2000;
constexpr size_t kDetailedOperands = 2;

// To move one vector along `dimension`, given `columns` neighbouring ones to transpose it with.
double move_cycles(const Addressing& access, Dimension dimension, int64_t lanes, int64_t columns) {
  const std::optional<int64_t> stride = lanes == 1 ? 0 : access.stride(dimension);
  const auto width = static_cast<double>(lanes);
  if (stride == 0 || stride == 1) return 1 / kOperationsPerCycle;
  if (stride == 2) return 2;
  if (!stride) {
    const int64_t row = access.extents[dimension.last];
    const int64_t step = access.strides[dimension.last].value_or(0);
    return loads_by_rows(lanes, row, step) ? 2.0 * step * rows_in_vector(lanes, row) : 2.5 * width;
  }
  if (columns < std::max<int64_t>(2, lanes / 4)) {
    // Lanes that lie pages apart miss the TLB, and compete for few sets of the cache.
    return (std::abs(*stride) * access.bytes >= kPageBytes ? 5 : 2.5) * width;
  }
  return (1 + std::log2(width)) * width / static_cast<double>(std::min(columns, lanes));
}

// The busiest thread's share of the work, when each takes a run of consecutive tasks.
double busiest_share(const StageFacts& facts, const StageSchedule& schedule, int threads) {
  const std::span grid(schedule.loops.data(), schedule.parallel_loops());
  const auto tasks = iterations<int64_t>(grid, [](const Loop&) { return true; });
  if (tasks > 64 * threads) return 1.0 / threads;
  double busiest = 0;  // The first thread is, since only the last tasks are short.
  for (int64_t task = 0; task < ceil_div(tasks, threads); ++task) {
    double share = 1;
    int64_t rest = task;
    for (auto loop = grid.rbegin(); loop != grid.rend(); rest /= loop->extent, ++loop) {
      const int64_t extent = facts.extent(loop->dimension);
      const int64_t size = std::min(loop->stride, extent - rest % loop->extent * loop->stride);
      share *= static_cast<double>(size) / static_cast<double>(extent);
    }
    busiest += share;
  }
  return busiest;
}

bool has_guards(const Addressing& access) { return std::ranges::count(access.guarded, true) > 0; }

// Whether its addresses along the dimension take a division.
bool is_uneven(const Addressing& access, Dimension dimension) {
  return dimension.first < dimension.last && !access.is_even(dimension);
}

// With its conversions and tests. On a fused dimension, no part of the loop is free of tests.
double access_cycles(const Addressing& access, Dimension vector, int64_t lanes, int64_t columns) {
  const bool always_tests = vector.first < vector.last && access.is_guarded(vector);
  return move_cycles(access, vector, lanes, columns) + access.operations / kOperationsPerCycle +
         (always_tests         ? 1.5
          : has_guards(access) ? kTestCycles
                               : 0);
}

class Nest {
 public:
  Nest(const StageFacts& facts, const StageSchedule& schedule, int threads)
      : facts_(facts), schedule_(schedule), loops_(schedule.loops), threads_(threads) {
    lengths_.reserve(loops_.size());
    streams_.reserve(facts.operands.size());
    // The last digit of each dimension is counted by its mean length.
    for (const Loop& loop : loops_) {
      const int64_t extent = facts.extent(loop.dimension);
      lengths_.push_back(static_cast<double>(ceil_div(extent, loop.stride)) /
                         static_cast<double>(ceil_div(extent, loop.span())));
    }
    if (!loops_.empty() && loops_.back().role == Role::vector) vector_ = &loops_.back();
    for (int level = 0; level < tile_; ++level) {
      if (!is_reduced(facts.stage, loops_[level].dimension)) sums_ = level + 1;
    }
    for (const Addressing& access : facts.operands) streams_.push_back({&access});
    for (const Staging& staging : schedule.stagings)
      streams_[staging.operand].packed_at = staging.level;
    for (auto& [access, packed_at, cycles] : streams_) {
      cycles = packed_at ? 1 / kOperationsPerCycle
                         : load_cycles(facts, *access, vector_dimension(), lanes(),
                                       columns(*access, tile_));
      // Vectors stream from L2, while a broadcast shares its cache line with the next steps.
      if (is_vector(*access)) cycles *= 2;
    }
  }

  double core_cost() const {
    return over_threads(weighted(tile_work() + packing_cycles() + store_cycles()));
  }

  Estimate estimate() const {
    const double work = tile_work();
    const double packing = packing_cycles();
    const double stores = store_cycles() + restart_cycles();
    const double from_l2 = traffic(facts_.limits.l1_bytes) * kL2CyclesPerByte;
    const double from_memory = traffic(facts_.limits.l2_bytes) * kMemoryCyclesPerByte;
    const double share = busiest_share(facts_, schedule_, threads_);
    const double tasks = schedule_.count(Role::thread);
    const double unit =
        runs(std::ssize(loops_)) * facts_.operations / facts_.lanes / kOperationsPerCycle;
    // Parts count by how much they add to the least possible time.
    const auto part = [&](double own) { return doublings(1 + own / unit, 0.5); };

    Estimate estimate{
        {doublings(work / unit, 0.5), part(packing), part(stores), part(from_l2), part(from_memory),
         doublings(share * threads_, 0.5), doublings(tasks, 6),
         doublings(schedule_.count(Role::upcast), 2), doublings(schedule_.count(Role::unroll), 4),
         doublings(schedule_.count(Role::vector), 1), doublings(tail_ratio(), 0.5),
         doublings(runs(tile_) / runs(sums_), 4), doublings(runs(sums_) / tiles(), 4),
         place_of(vector_), place_of(sums_ > 0 ? &loops_[sums_ - 1] : nullptr),
         place_of(tasks > 1 ? loops_.data() : nullptr),
         place_of(tile_ > sums_ ? &loops_[tile_ - 1] : nullptr), schedule_.streams ? 1.0F : 0.0F},
        over_threads(weighted(work + packing + stores) + from_l2 + from_memory)};
    for (const Stream& stream :
         std::span(streams_).first(std::min(streams_.size(), kDetailedOperands))) {
      const int level = stream.packed_at.value_or(0);
      estimate.features.insert(
          estimate.features.end(),
          {stream.packed_at ? 1.0F : 0.0F, doublings(loads(*stream.access), 2),
           stream.packed_at ? doublings(footprint(stream, level) / facts_.limits.l2_bytes, 4) : 0,
           doublings(footprint(stream, std::max(sums_ - 1, 0)) / facts_.limits.l1_bytes, 5)});
    }
    return estimate;
  }

 private:
  struct Stream {
    const Addressing* access;
    std::optional<int> packed_at{};
    double cycles = 0;  // Of one load in the tile.
  };

  // How often the loops before `level` run their body.
  double runs(int64_t level) const {
    return std::accumulate(lengths_.begin(), lengths_.begin() + level, 1.0, std::multiplies());
  }

  double tiles() const {
    double count = 1;
    for (int i = 0; i < tile_; ++i) {
      if (!is_reduced(facts_.stage, loops_[i].dimension)) count *= lengths_[i];
    }
    return count;
  }

  double tail_ratio() const {
    double ratio = 1;
    for (size_t i = tile_; i < loops_.size(); ++i) {
      if (loops_[i].role != Role::vector) ratio *= loops_[i].extent / lengths_[i];
    }
    return ratio;
  }

  // Tells dimensions apart.
  float place_of(const Loop* loop) const {
    if (loop == nullptr) return -1;
    return static_cast<float>(loop->dimension.first + loop->dimension.last) / facts_.stage.rank();
  }

  int64_t lanes() const { return vector_ != nullptr ? vector_->extent : 1; }

  // Of the tile's vectors or scalars, those that `include` picks.
  template <typename Predicate>
  double copies(Predicate include) const {
    double count = 1;
    for (size_t i = tile_; i < loops_.size(); ++i) {
      if (loops_[i].role != Role::vector && include(loops_[i])) count *= lengths_[i];
    }
    return count;
  }

  double loads(const Addressing& access) const {
    return copies([&](const Loop& loop) { return access.moves_with(loop.dimension); });
  }

  Dimension vector_dimension() const {
    return vector_ != nullptr ? vector_->dimension : Dimension{};
  }
  bool is_vector(const Addressing& access) const {
    return vector_ != nullptr && access.moves_with(vector_->dimension);
  }

  // The neighbours that the loops from `level` on supply, to transpose a vector with.
  int64_t columns(const Addressing& access, int level) const {
    return iterations<int64_t>(std::span(loops_).subspan(level), [&](const Loop& loop) {
      return loop.dimension != vector_dimension() && access.has_columns(loop.dimension);
    });
  }

  double over_threads(double cycles) const {
    return cycles * busiest_share(facts_, schedule_, threads_) +
           (schedule_.parallel_loops() > 0 ? kTeamCycles : 1);
  }

  // An operand that is read in place through uneven axes needs a division at every step. Between
  // near equals, the tile with less code and fewer streams through memory wins.
  double weighted(double cycles) const {
    double along = 1;
    double across = 1;
    bool divides = false;
    for (const Loop& loop : loops_) {
      if (is_upcast(loop)) (loop.dimension == vector_dimension() ? along : across) *= loop.extent;
      for (const Stream& stream : streams_)
        divides |= !stream.packed_at && is_uneven(*stream.access, loop.dimension);
    }
    return cycles * (divides ? 2 : 1) * (1 + 0.001 * (along + 2 * across));
  }

  double tile_work() const {
    std::vector<Loop> tile(loops_.begin() + tile_, loops_.end() - (vector_ != nullptr ? 1 : 0));
    return runs(tile_) * mean_step_cycles(tile, 0);
  }

  // Over whole tiles and their tails, which are smaller tiles, along the loops from `first` on.
  double mean_step_cycles(std::vector<Loop>& tile, size_t first) const {
    if (first == tile.size()) return step_cycles(tile);
    const Loop whole = tile[first];
    const int64_t steps = ceil_div(facts_.extent(whole.dimension), whole.stride);
    const double cycles = mean_step_cycles(tile, first + 1);
    if (steps % whole.extent == 0) return cycles;
    tile[first].extent = steps % whole.extent;
    const double tail = mean_step_cycles(tile, first + 1);
    tile[first] = whole;
    return cycles + (tail - cycles) / static_cast<double>(ceil_div(steps, whole.extent));
  }

  // Of the rows that a tile reads again at each step of its reduction.
  double rows_in_set(const Addressing& access, const std::vector<Loop>& tile) const {
    if (!facts_.stage.reduces() || is_vector(access)) return 1;
    return iterations(tile, [&](const Loop& loop) {
      const int64_t bytes = access.stride(loop.dimension).value_or(0) * loop.stride * access.bytes;
      return bytes != 0 && bytes % kPageBytes == 0;
    });
  }

  double step_cycles(const std::vector<Loop>& tile) const {
    const double terms = iterations(tile, [](const Loop&) { return true; });
    const double chain =
        iterations(tile, [](const Loop& loop) { return loop.role == Role::unroll; });
    double memory = 0;
    double registers = terms / chain + 1;
    for (const Stream& stream : streams_) {
      const double count = iterations(
          tile, [&](const Loop& loop) { return stream.access->moves_with(loop.dimension); });
      const bool thrashes = !stream.packed_at && rows_in_set(*stream.access, tile) > kRowsInSet;
      memory += count * (thrashes ? std::max(stream.cycles, kL2LoadCycles) : stream.cycles);
      if (count < terms && is_vector(*stream.access)) registers += count / chain;
    }
    if (facts_.stage.reduces())
      memory += std::max(0.0, registers - facts_.limits.vector_registers) * chain * 2;
    const double arithmetic = terms * facts_.operations / kOperationsPerCycle;
    const double cycles =
        std::max({memory, arithmetic, facts_.stage.reduces() ? kLatency * chain : 0}) +
        0.25 * std::min(memory, arithmetic) + 1;
    return cycles *
           (1 + std::max(0.0, terms * facts_.operations - kFreeInstructions) / kCachedInstructions);
  }

  double packing_cycles() const {
    double cycles = 0;
    for (const Stream& stream : streams_) {
      if (!stream.packed_at ||
          (stream.packed_at == 0 && facts_.prepared[&stream - streams_.data()]))
        continue;
      const Addressing& access = *stream.access;
      double moves = runs(*stream.packed_at);
      double each =
          move_cycles(access, vector_dimension(), lanes(), columns(access, *stream.packed_at)) +
          1.5 + (has_guards(access) ? 2 : 0) + access.operations;
      for (size_t i = *stream.packed_at; i < loops_.size(); ++i) {
        const Dimension dimension = loops_[i].dimension;
        if (&loops_[i] == vector_ || !access.moves_with(dimension)) continue;
        moves *= lengths_[i];
        // A vector shares the divisions among its lanes.
        if (loops_[i].stride == 1 && !is_vector(access) && is_uneven(access, dimension)) {
          each += (dimension.last - dimension.first) * kDivisionCycles;
        }
      }
      cycles += moves * each;
    }
    return cycles;
  }

  double store_cycles() const {
    const auto move = [&](const Addressing& access) {
      return access_cycles(access, vector_dimension(), lanes(), columns(access, tile_));
    };
    const double results = tiles() * copies([&](const Loop& loop) {
                             return !is_reduced(facts_.stage, loop.dimension);
                           });
    if (vector_ != nullptr && is_reduced(facts_.stage, vector_->dimension)) {
      return results * 2 * std::log2(static_cast<double>(lanes())) + tiles() * copies(is_upcast);
    }
    // Stores weigh more than loads, so a transposition writes along its vectors.
    double finish = 3 * move(facts_.output);
    for (const Addressing& access : facts_.epilogue) finish += move(access);
    return results * finish;
  }

  // Each block of a reduction loads and stores the sums again.
  double restart_cycles() const {
    return copies(is_upcast) * 2 * (runs(sums_) - tiles()) +
           (sums_ < tile_ ? runs(sums_) * kTileStartCycles : 0);
  }

  // The bytes of cache that the loops from `level` on fill with one operand.
  double footprint(const Stream& stream, int level) const {
    const Addressing& access = *stream.access;
    std::vector<std::pair<double, double>> steps;  // Bytes from one to the next, and how many.
    double elements = 1;
    for (size_t i = level; i < loops_.size(); ++i) {
      const Dimension dimension = loops_[i].dimension;
      if (!access.moves_with(dimension)) continue;
      elements *= lengths_[i];
      const int64_t stride = access.strides[dimension.last].value_or(1);
      steps.emplace_back(std::abs(1.0 * stride * loops_[i].stride * access.bytes), lengths_[i]);
    }
    if (stream.packed_at && level >= *stream.packed_at) {
      return elements * facts_.limits.vector_bytes / facts_.lanes;
    }
    std::ranges::sort(steps);
    double bytes = kLineBytes;
    double reach = kLineBytes;
    for (const auto& [step, count] : steps) {
      reach += step * (count - 1);
      bytes = std::min(bytes * count, reach);
    }
    return bytes;
  }

  // The bytes that a cache of that size must fetch. It holds all that some inner loops touch, and
  // keeps an operand through the next loop out if that does not move it.
  double traffic(int64_t capacity) const {
    std::vector<Stream> streams = streams_;
    streams.push_back({&facts_.output});
    const auto total = [&](int level) {
      double bytes = 0;
      for (const Stream& stream : streams) bytes += footprint(stream, level);
      return bytes;
    };
    int level = tile_;
    while (level > 0 && total(level - 1) <= kUsableCacheShare * capacity) --level;
    double bytes = 0;
    for (const Stream& stream : streams) {
      const int kept = std::max(level - 1, 0);
      bytes += footprint(stream, kept) * runs(kept);
    }
    return bytes;
  }

  const StageFacts& facts_;
  const StageSchedule& schedule_;
  const std::vector<Loop>& loops_;
  int threads_;
  std::vector<double> lengths_;
  const Loop* vector_ = nullptr;
  int tile_ = schedule_.outer_loops();
  int sums_ = 0;  // The level at which accumulators live.
  std::vector<Stream> streams_;
};

}  // namespace

double load_cycles(const StageFacts& facts, const Addressing& access, Dimension vector,
                   int64_t lanes, int64_t columns) {
  // Caches hold it badly if the reduction walks it in many long steps. A run of whole lines is one.
  double steps = 1;
  bool long_steps = false;
  for (int axis = facts.stage.output_rank; axis < facts.stage.rank(); ++axis) {
    if (access.extents[axis] == 1 || access.strides[axis] == 0) continue;
    if (access.strides[axis] != 1 || access.extents[axis] * access.bytes < 4 * kLineBytes)
      steps *= static_cast<double>(access.extents[axis]);
    long_steps |= std::abs(access.strides[axis].value_or(1024)) * access.bytes > 256;
  }
  // A broadcast's test is settled outside a long innermost loop that does not change it.
  const int last = facts.stage.rank() - 1;
  const bool is_settled = facts.stage.reduces() && has_guards(access) &&
                          !access.moves_with(vector) && !access.guarded[last] &&
                          access.extents[last] >= kLongLoop;
  return (access_cycles(access, vector, lanes, columns) - (is_settled ? kTestCycles : 0)) *
         (long_steps && steps >= 64 ? 4 : 1);
}

double cpu_core_cycles(const StageFacts& facts, const StageSchedule& schedule, int threads) {
  return Nest(facts, schedule, threads).core_cost();
}

Estimate cpu_estimate(const StageFacts& facts, const StageSchedule& schedule) {
  return Nest(facts, schedule, facts.target.threads).estimate();
}

}  // namespace kerntune
