// Counts the cycles of a CPU schedule: its tile, its copies, and its traffic through the caches.
#include <algorithm>
#include <cmath>
#include <span>

#include "tuner/base/interval.h"
#include "tuner/space/cpu/tiling.h"
#include "tuner/space/estimator.h"

namespace kerntune {
namespace {

constexpr double kLineBytes = 64;
constexpr double kUsableCacheShare = 0.75;
// What prefetching leaves of the time to bring a byte from L2, and from beyond it.
constexpr double kL2CyclesPerByte = 1.0 / 160;
constexpr double kMemoryCyclesPerByte = 1.0 / 24;
constexpr double kTileStartCycles = 15;
constexpr double kTeamCycles = 4000;
// A tail is a smaller tile, which costs part of what it leaves out.
constexpr double kTailShare = 0.3;
constexpr double kCachedInstructions = 2000;
constexpr size_t kDetailedOperands = 2;

class Nest {
 public:
  Nest(const StageFacts& facts, const StageSchedule& schedule, int threads)
      : facts_(facts), schedule_(schedule), loops_(schedule.loops), threads_(threads) {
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
  }

  Estimate estimate() const {
    const double work = tile_cycles() * runs(tile_) * (1 + kTailShare * (tail_ratio() - 1));
    const double packing = packing_cycles();
    const double stores = store_cycles();
    const double from_l2 = traffic(facts_.limits.l1_bytes) * kL2CyclesPerByte;
    const double from_memory = traffic(facts_.limits.l2_bytes) * kMemoryCyclesPerByte;
    const double cycles = work + packing + stores + from_l2 + from_memory;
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
        cycles * share + (tasks > 1 ? kTeamCycles : 1)};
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
  };

  // How often the loops before `level` run their body.
  double runs(int64_t level) const {
    double count = 1;
    for (int i = 0; i < level; ++i) count *= lengths_[i];
    return count;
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

  // To move one vector, where the loops from `level` on may supply neighbours to transpose it with.
  double move(const Addressing& access, int level) const {
    int64_t columns = 1;
    double divisions = 0;
    for (const Loop& loop : std::span(loops_).subspan(level)) {
      if (&loop != vector_ && access.has_columns(loop.dimension)) columns *= loop.extent;
      if (&loop != vector_ && loop.stride == 1 && !access.stride(loop.dimension)) ++divisions;
    }
    const bool guarded = std::ranges::count(access.guarded, true) > 0;
    return move_cycles(access, vector_ != nullptr ? vector_->dimension : Dimension{}, lanes(),
                       columns) +
           access.operations / kOperationsPerCycle + divisions * kDivisionCycles +
           (guarded ? 0.4 : 0);
  }

  double tile_cycles() const {
    const double terms = copies([](const Loop&) { return true; });
    const double chain = copies([](const Loop& loop) { return loop.role == Role::unroll; });
    double memory = 0;
    double shared_vectors = 0;
    for (const Stream& stream : streams_) {
      const Addressing& access = *stream.access;
      memory += loads(access) * (stream.packed_at ? 1 / kOperationsPerCycle : move(access, tile_));
      if (vector_ != nullptr && access.moves_with(vector_->dimension) && loads(access) < terms) {
        shared_vectors += loads(access) / chain;
      }
    }
    const double spills =
        schedule_.count(Role::upcast) + shared_vectors + 1 - facts_.limits.vector_registers;
    if (facts_.stage.reduces()) memory += std::max(0.0, spills) * chain * 2;
    const double arithmetic = terms * facts_.operations / kOperationsPerCycle;
    const double cycles =
        std::max({memory, arithmetic, facts_.stage.reduces() ? kLatency * chain : 0}) +
        0.2 * std::min(memory, arithmetic) + 0.5;
    return cycles * (1 + terms * facts_.operations / kCachedInstructions);
  }

  double packing_cycles() const {
    double cycles = 0;
    for (const Stream& stream : streams_) {
      if (!stream.packed_at) continue;
      const Addressing& access = *stream.access;
      double moves = runs(*stream.packed_at);
      for (size_t i = *stream.packed_at; i < loops_.size(); ++i) {
        if (&loops_[i] != vector_ && access.moves_with(loops_[i].dimension)) moves *= lengths_[i];
      }
      cycles += moves * (std::min<double>(move(access, *stream.packed_at), lanes()) + 1);
    }
    return cycles;
  }

  double store_cycles() const {
    const double sums = copies(is_upcast);
    double finish = 2 * move(facts_.output, tile_);
    for (const Addressing& access : facts_.epilogue) finish += move(access, tile_);
    if (vector_ != nullptr && is_reduced(facts_.stage, vector_->dimension)) {
      finish += 2 * std::log2(static_cast<double>(lanes()));
    }
    const double restarts = runs(sums_) - tiles();
    return sums * (tiles() * finish + 2 * restarts) +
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

Estimate cpu_estimate(const StageFacts& facts, const StageSchedule& schedule,
                      const Target& target) {
  return Nest(facts, schedule, target.threads).estimate();
}

}  // namespace kerntune
