// Chooses among three forms: block tiles where operands are reused, a tile in shared memory where
// reads and writes run along different dimensions, and otherwise plain coalesced streaming.
#include "tuner/space/gpu/heuristic.h"

#include <algorithm>

#include "tuner/base/interval.h"
#include "tuner/schedule/shared_tile.h"

namespace kerntune {
namespace {

constexpr int64_t kBlockThreads = 256;
// Enough threads in flight on each compute unit to hide the latency of memory.
constexpr int64_t kThreadsPerUnit = 1024;
// A group or a second launch is worth it only if each thread would otherwise add this many terms.
constexpr int64_t kTermsWorthSharing = 64;
constexpr int64_t kMostUnrolledTerms = 27;
constexpr int64_t kShortestTileSide = 8;

class Planner {
 public:
  explicit Planner(const StageFacts& facts) : facts_(facts) {}

  std::vector<StagePlan> plans() const {
    const StagePlan even = fused([&](Dimension run) { return lies_evenly(run); });
    if (dimensions_of(pipeline_, stage_, even).empty()) return {even};
    std::vector<StagePlan> plans = transposing(even);
    plans.push_back(streaming(even));
    const StagePlan shared =
        fused([&](Dimension run) { return keeps_reuse(pipeline_, stage_, run); });
    if (const auto reuse = reuse_of(pipeline_, stage_, dimensions_of(pipeline_, stage_, shared))) {
      // With so little reuse, most of a tile would be padding, or a block less than a warp.
      const bool is_thin = std::min(extent(reuse->rows), extent(reuse->columns)) < 4 ||
                           extent(reuse->rows) * extent(reuse->columns) < 4 * warp_;
      std::ranges::transform(gpu_tilings(facts_, shared, *reuse),
                             std::inserter(plans, is_thin ? plans.end() : plans.begin()),
                             &RankedPlan::plan);
    }
    plans.push_back(streaming(
        fused([&](Dimension run) { return !is_reduced(stage_, run) || lies_evenly(run); })));
    return plans;
  }

 private:
  int64_t extent(Dimension dimension) const { return extent_of(pipeline_, stage_, dimension); }

  bool lies_evenly(Dimension run) const {
    return std::ranges::all_of(facts_.operands,
                               [&](const Addressing& access) { return access.is_even(run); });
  }

  // The plain plan, with neighbouring axes fused for as long as the run passes the test.
  template <typename Test>
  StagePlan fused(Test may_fuse) const {
    StagePlan plan = neutral_plan(stage_);
    std::optional<Dimension> run;
    for (Dimension next : dimensions_of(pipeline_, stage_, plan)) {
      if (run && is_reduced(stage_, *run) == is_reduced(stage_, next) &&
          may_fuse(Dimension{run->first, next.last})) {
        plan.axes[run->last].fuse = 1;
        next.first = run->first;
      }
      run = next;
    }
    return plan;
  }

  // How many neighbours one access can move.
  int64_t run_along(Dimension dimension) const {
    int64_t run = is_reduced(stage_, dimension) ? 8 : kWidestAccessBytes / facts_.output.bytes;
    bool is_contiguous = facts_.operands.empty();
    for (const Addressing& access : facts_.operands) {
      if (!access.moves_with(dimension)) continue;
      if (access.stride(dimension) != 1) return 1;
      is_contiguous = true;
      // Rows that start anywhere rule wide accesses out.
      run =
          access.aligned_run(dimension, std::min<int64_t>(run, kWidestAccessBytes / access.bytes));
    }
    return is_contiguous || !is_reduced(stage_, dimension) ? std::min<int64_t>(run, 8) : 1;
  }

  // Gives the block's remaining threads to the outputs, the last first.
  void fill_block(const std::vector<Dimension>& dimensions, int64_t room, StagePlan& plan) const {
    for (auto dimension = dimensions.rbegin(); dimension != dimensions.rend(); ++dimension) {
      AxisPlan& axis = plan.axes[dimension->last];
      if (is_reduced(stage_, *dimension) || axis.local > 1) continue;
      const int64_t tiles = ceil_div(extent(*dimension), axis.upcast);
      axis.local = tiles <= room ? tiles : power_of_two_up_to(room);
      room /= axis.local;
    }
  }

  // Threads run along the coalesced dimension. Gives how many of a block they are.
  int64_t place_coalesced(Dimension coalesced, int64_t terms, AxisPlan& axis) const {
    const int64_t outputs = pipeline_.outputs(stage_);
    const int64_t run = terms < wanted_threads_ / outputs ? 1 : run_along(coalesced);
    axis.vector = run;
    if (is_reduced(stage_, coalesced)) {
      const int64_t runs = ceil_div(extent(coalesced), run);
      const int64_t wanted =
          std::max<int64_t>(warp_, power_of_two_from(ceil_div(wanted_threads_, outputs)));
      axis.group =
          std::min({block_threads_, wanted,
                    power_of_two_up_to(std::max<int64_t>(runs / 2, std::min<int64_t>(runs, 8)))});
      axis.unroll = run * std::min<int64_t>(4, power_of_two_up_to(runs / axis.group));
      return axis.group;
    }
    // Where accesses cannot be wide, a thread keeps several in flight.
    const bool is_large = !stage_.reduces() && outputs >= 8 * wanted_threads_;
    axis.upcast = is_large && extent(coalesced) >= 4 * warp_ ? std::max<int64_t>(4, run) : run;
    const int64_t tiles = ceil_div(extent(coalesced), axis.upcast);
    const int64_t most = needs_sharing(outputs / axis.upcast, terms)
                             ? std::min<int64_t>(block_threads_, warp_)
                             : block_threads_;
    axis.local =
        tiles <= most && axis.upcast == run ? tiles : std::min(most, power_of_two_from(tiles));
    axis.lanes = warp_;
    return axis.local;
  }

  // Whether so few threads, each with so many terms, should share their reductions with more.
  bool needs_sharing(int64_t threads, int64_t terms) const {
    return threads < wanted_threads_ / 2 && terms >= kTermsWorthSharing;
  }

  StagePlan streaming(StagePlan plan) const {
    const std::vector<Dimension> dimensions = dimensions_of(pipeline_, stage_, plan);
    const Dimension coalesced = coalesced_dimension(pipeline_, stage_, plan, dimensions);
    std::vector<Dimension> reductions = dimensions;
    std::erase_if(reductions, [&](Dimension d) { return !is_reduced(stage_, d); });
    const auto steps = [&](Dimension d) {
      return ceil_div(extent(d), plan.axes[d.last].group * plan.axes[d.last].unroll);
    };

    AxisPlan& axis = plan.axes[coalesced.last];
    int64_t terms = extent({stage_.output_rank, stage_.rank() - 1});  // Of one thread.
    int64_t room = block_threads_ / place_coalesced(coalesced, terms, axis);
    int64_t threads = ceil_div(pipeline_.outputs(stage_), axis.upcast);
    const auto share = [&](int64_t ways) {
      threads *= ways;
      terms /= ways;
      return ways;
    };
    share(axis.group);

    std::vector<Dimension> longest_first = reductions;
    std::ranges::stable_sort(longest_first, std::greater(), steps);
    for (Dimension dimension : longest_first) {
      if (dimension == coalesced || !needs_sharing(threads, terms)) continue;
      plan.axes[dimension.last].group =
          share(power_of_two_up_to(std::min(room, extent(dimension) / 4)));
      room /= plan.axes[dimension.last].group;
    }
    fill_block(dimensions, room, plan);

    int64_t unrolled = axis.unroll * axis.upcast;
    for (auto dimension = reductions.rbegin(); dimension != reductions.rend(); ++dimension) {
      if (*dimension == coalesced) continue;
      const int64_t most = std::max<int64_t>(1, kMostUnrolledTerms / unrolled);
      const int64_t all = steps(*dimension);
      plan.axes[dimension->last].unroll =
          all <= most ? all : std::min<int64_t>(8, power_of_two_up_to(most));
      unrolled *= plan.axes[dimension->last].unroll;
    }
    if (terms <= kTermsWorthSharing) return plan;
    for (Dimension dimension : longest_first) {
      plan.axes[dimension.last].split =
          share(power_of_two_up_to(std::min(wanted_threads_ / threads, steps(dimension))));
    }
    return plan;
  }

  // A warp reads along the source's rows into shared memory, and writes along the output's.
  std::vector<StagePlan> transposing(StagePlan plan) const {
    if (stage_.reduces()) return {};
    const std::vector<Dimension> dimensions = dimensions_of(pipeline_, stage_, plan);
    const Dimension written = dimensions.back();
    std::optional<Dimension> read;
    for (size_t operand = 0; operand < facts_.operands.size(); ++operand) {
      const Addressing& access = facts_.operands[operand];
      const Dimension own =
          std::ranges::min(dimensions, {}, [&](Dimension d) { return access.scatter(d); });
      if (access.stride(own) == 1 && access.stride(written).value_or(0) >= kShortestTileSide &&
          own == read.value_or(own)) {
        read = own;
        plan.pack[operand] = kPackAsStored;
      }
    }
    if (!read || std::min(extent(*read), extent(written)) < kShortestTileSide) return {};
    std::vector<StagePlan> plans;
    for (int64_t upcast : {2, 1}) {
      plan.axes[written.last] = {.upcast = upcast, .local = warp_, .lanes = warp_};
      plan.axes[read->last] = {.upcast = 4 * upcast,
                               .local = std::max<int64_t>(1, block_threads_ / warp_)};
      plans.push_back(plan);
    }
    // Small tiles fill the device sooner.
    if (pipeline_.outputs(stage_) < 16 * wanted_threads_) {
      std::swap(plans[0], plans[1]);
    }
    return plans;
  }

  const StageFacts& facts_;
  const Pipeline& pipeline_ = facts_.pipeline;
  const Stage& stage_ = facts_.stage;
  int64_t warp_ = warp_of(facts_.limits);
  int64_t block_threads_ = std::min(kBlockThreads, power_of_two_up_to(facts_.limits.block_threads));
  int64_t wanted_threads_ = kThreadsPerUnit * facts_.limits.compute_units;
};

}  // namespace

std::vector<StagePlan> gpu_stage_plans(const StageFacts& facts) { return Planner(facts).plans(); }

}  // namespace kerntune
