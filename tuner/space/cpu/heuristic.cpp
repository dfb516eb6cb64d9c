#include "tuner/space/cpu/heuristic.h"

#include <algorithm>

#include "tuner/base/interval.h"
#include "tuner/space/cpu/estimate.h"

namespace kerntune {
namespace {

// Below this, waking a team of threads costs more than it saves.
constexpr double kCyclesWorthThreads = 12000;
// Other tilings are worth a trial up to this multiple of the best one's estimate.
constexpr double kAlternativeSlack = 3;
constexpr int64_t kReductionBlock = 384;
// A prepared operand costs no copy, so it is worth longer blocks, and fewer partial results.
constexpr int64_t kPreparedReductionBlock = 768;
constexpr int64_t kReuseBlock = 1024;
constexpr int64_t kStreamedRows = 8;
constexpr int64_t kTransposeBlock = 64;
constexpr int64_t kBytesWorthTryingToStream = 4 << 20;
constexpr int64_t kBytesWorthStreaming = 32 << 20;

class Blocker {
 public:
  Blocker(const StageFacts& facts, StagePlan tiled, int threads)
      : facts_(facts), plan_(std::move(tiled)), threads_(threads) {
    for (Dimension dimension : dimensions_of(facts.pipeline, facts.stage, plan_)) {
      (is_reduced(facts.stage, dimension) ? reductions_ : outputs_).push_back(dimension);
      if (knobs(dimension).vector > 1) vector_ = dimension;
    }
  }

  StagePlan run() && {
    if (const Addressing* packed = main_packed_operand()) {
      block_for_packing(*packed);
    } else if (streams_rows()) {
      block_for_streaming();
    } else if (!facts_.stage.reduces()) {
      block_for_transposing();
    }
    if (threads_ > 1) spread_over_threads();
    return std::move(plan_);
  }

 private:
  AxisPlan& knobs(Dimension dimension) { return plan_.axes[dimension.last]; }
  int64_t tile(Dimension dimension) {
    return knobs(dimension).vector * knobs(dimension).upcast * knobs(dimension).unroll;
  }

  // Takes the largest size on offer up to `limit`, and gives the elements that a block then has.
  int64_t set_block(Dimension dimension, int64_t limit) {
    const std::vector<int64_t> sizes = block_sizes(facts_.extent(dimension));
    for (int axis = dimension.first; axis < dimension.last; ++axis) plan_.axes[axis].block = 1;
    knobs(dimension).block =
        limit >= facts_.extent(dimension)
            ? sizes.back()
            : *(std::ranges::upper_bound(sizes, std::max<int64_t>(limit, 1)) - 1);
    return std::clamp(knobs(dimension).block, tile(dimension),
                      round_up(facts_.extent(dimension), tile(dimension)));
  }

  int64_t blocks(Dimension dimension) {
    const int64_t extent = facts_.extent(dimension);
    if (knobs(dimension).block >= extent) return 1;
    return ceil_div(
        extent, tile(dimension) * std::max<int64_t>(1, knobs(dimension).block / tile(dimension)));
  }

  const Addressing* main_packed_operand() const {
    const Addressing* chosen = nullptr;
    for (size_t i = 0; i < plan_.pack.size(); ++i) {
      if (plan_.pack[i] == kPackNever) continue;
      if (chosen == nullptr || (vector_ && facts_.operands[i].moves_with(*vector_))) {
        chosen = &facts_.operands[i];
      }
    }
    return chosen;
  }

  // A block of the packed operand stays in L2 while the tiles that reuse it pass over it.
  void block_for_packing(const Addressing& packed) {
    const int64_t deepest = facts_.prepared[&packed - facts_.operands.data()]
                                ? kPreparedReductionBlock
                                : kReductionBlock;
    int64_t depth = 1;
    for (auto dimension = reductions_.rbegin(); dimension != reductions_.rend(); ++dimension) {
      const int64_t limit = deepest * knobs(*dimension).vector / depth;
      const bool nearly_fits = facts_.extent(*dimension) <= limit * 3 / 2;
      depth *= set_block(*dimension, nearly_fits ? facts_.extent(*dimension) : limit);
    }
    int64_t room = facts_.limits.l2_bytes / 2 / (depth * facts_.limits.vector_bytes / facts_.lanes);
    int64_t reuse = kReuseBlock;
    for (auto dimension = outputs_.rbegin(); dimension != outputs_.rend(); ++dimension) {
      const bool moves = packed.moves_with(*dimension);
      int64_t& budget = moves ? room : reuse;
      budget /= set_block(*dimension, budget);
      knobs(*dimension).inner = moves && outputs_.size() > 1 ? 1 : 0;
      knobs(*dimension).order = !moves && outputs_.size() > 1 ? 1 : 0;
    }
  }

  // Whether the reduction goes down the columns of a matrix too large for the caches.
  bool streams_rows() const {
    if (!vector_ || is_reduced(facts_.stage, *vector_) || reductions_.size() != 1) return false;
    return std::ranges::any_of(facts_.operands, [&](const Addressing& access) {
      const int64_t row_bytes = access.stride(reductions_[0]).value_or(0) * access.bytes;
      return access.stride(*vector_) == 1 && row_bytes >= 1024 &&
             row_bytes > facts_.limits.l2_bytes / 2 / facts_.extent(reductions_[0]);
    });
  }

  // A few rows at a time are read from end to end, with partial sums in L1.
  void block_for_streaming() {
    set_block(reductions_[0], kStreamedRows);
    set_block(vector_.value_or(Dimension{}), facts_.limits.l1_bytes / 8);
  }

  void block_for_transposing() {
    const auto is_strided = [&](const Addressing& access) {
      return vector_ && access.stride(*vector_).value_or(0) > 2;
    };
    if (!is_strided(facts_.output) && std::ranges::none_of(facts_.operands, is_strided)) return;
    for (Dimension dimension : outputs_) {
      if (tile(dimension) > 1) set_block(dimension, kTransposeBlock);
    }
  }

  // A prepared operand costs nothing to share. If it is the smaller part of the traffic, each
  // thread had better keep to its own rows, which it wrote in the layer before.
  bool has_light_weights() const {
    const Addressing* packed = main_packed_operand();
    if (packed == nullptr || !facts_.prepared[packed - facts_.operands.data()]) return false;
    const auto bytes = [&](const Addressing& access) {
      double total = access.bytes;
      for (size_t axis = 0; axis < access.extents.size(); ++axis)
        total *= access.strides[axis] == 0 ? 1 : static_cast<double>(access.extents[axis]);
      return total;
    };
    double others = bytes(facts_.output) / 2;
    for (const Addressing& access : facts_.operands)
      others += &access == packed ? 0 : bytes(access);
    return bytes(*packed) < others;
  }

  // Adds dimensions until the tasks divide evenly or are many. Those that move the packed operand
  // come first, as splitting the others packs it again.
  void spread_over_threads() {
    std::vector<Dimension> candidates = outputs_;
    if (has_light_weights()) {
      for (Dimension dimension : outputs_) knobs(dimension).order = 0;
    }
    std::ranges::stable_sort(candidates, {}, [&](Dimension d) { return knobs(d).order; });
    int64_t tasks = 1;
    for (Dimension dimension : candidates) {
      if (tasks % threads_ == 0 || tasks >= 8 * threads_) return;
      const int64_t extent = facts_.extent(dimension);
      const int64_t tiles = ceil_div(extent, tile(dimension));
      const int64_t wanted = ceil_div(threads_, tasks);
      // Two uneven shares would leave a thread idle, so prefer a later dimension.
      const bool uneven = ceil_div(tiles, wanted) * tile(dimension) * wanted > extent * 9 / 8;
      if (tiles == 1 || (uneven && dimension != candidates.back())) continue;
      if (blocks(dimension) < wanted) {
        set_block(dimension, extent - 1);
        if (blocks(dimension) < wanted) set_block(dimension, ceil_div(extent, wanted));
      } else if (dimension == outputs_.back() && knobs(dimension).block == 1 &&
                 reductions_.empty()) {
        set_block(dimension, ceil_div(extent, wanted));  // A task of one tile is mostly overhead.
      }
      knobs(dimension).thread = 1;
      tasks *= blocks(dimension) == tiles ? tiles : round_up(blocks(dimension), threads_);
    }
    if (tasks < threads_ && !reductions_.empty()) knobs(reductions_[0]).group = threads_ / tasks;
  }

  const StageFacts& facts_;
  StagePlan plan_;
  int threads_;
  std::vector<Dimension> outputs_;
  std::vector<Dimension> reductions_;
  std::optional<Dimension> vector_;
};

// The best complete plan of each family, best first.
std::vector<RankedPlan> rank_plans(const StageFacts& facts) {
  std::vector<RankedPlan> ranked;
  for (std::vector<RankedPlan>& family : cpu_tilings(facts)) {
    for (RankedPlan& tiling : family) {
      const int team = tiling.cycles < kCyclesWorthThreads ? 1 : facts.target.threads;
      tiling.plan = Blocker(facts, tiling.plan, team).run();
      // Unrolling stops at a limit on code size, which should not decide between tiles.
      StagePlan rolled = tiling.plan;
      for (AxisPlan& axis : rolled.axes) axis.unroll = 1;
      tiling.cycles = cpu_core_cycles(
          facts, cpu_schedule_of(facts.pipeline, facts.stage, rolled, facts.target), team);
    }
    ranked.push_back(std::ranges::min(family, {}, &RankedPlan::cycles));
  }
  std::ranges::stable_sort(ranked, {}, &RankedPlan::cycles);
  return ranked;
}

StagePlan transform_plan(const StageFacts& facts) {
  StagePlan plan = plain_plan(facts.pipeline, facts.stage);
  for (const int axis : facts.stage.unrolled) plan.axes[axis].upcast = facts.extent({axis, axis});
  const int last = facts.stage.rank() - 1;
  plan.axes[last].vector =
      std::min<int64_t>(facts.lanes, power_of_two_from(facts.extent({last, last})));
  // Each thread gets an equal run of the tasks, so these may be small.
  int64_t tasks = 1;
  for (int axis = 0; axis < last && facts.target.threads > 1; ++axis) {
    if (plan.axes[axis].upcast > 1 || tasks >= 8 * facts.target.threads) continue;
    plan.axes[axis].thread = 1;
    tasks *= facts.extent({axis, axis});
  }
  return plan;
}

bool is_read(const Pipeline& pipeline, TensorId tensor) {
  return std::ranges::count(pipeline.kernel.nodes, tensor, &Node::tensor) > 0;
}

}  // namespace

std::vector<int64_t> block_sizes(int64_t extent) {
  std::vector<int64_t> sizes;
  for (int64_t size = 1; size < extent; size *= 2) {
    sizes.push_back(size);
    if (size >= 16 && size * 3 / 2 < extent) sizes.push_back(size * 3 / 2);
  }
  sizes.push_back(extent);
  return sizes;
}

void add_prefetching(const Pipeline& fused, const Group& group, const Target& target,
                     StageOptions& options) {
  std::optional<int> busiest;
  double most_operations = 0;
  for (const int index : group.stages) {
    const StageFacts facts(fused, fused.stages[index], target);
    const double points = fused.kernel.points(facts.stage.axes);
    const auto is_streamed = [&](NodeId id) {
      const Node& node = fused.kernel.nodes[id];
      return node.op == Op::load && fused.kernel.tensors[node.tensor].role != TensorRole::tmp &&
             fused.kernel.tensors[node.tensor].bytes() > target.threads * target.limits.l2_bytes &&
             fused.kernel.points(fused.free_axes[id]) == points;
    };
    if (facts.operations > most_operations &&
        std::ranges::any_of(facts.stage.operands, is_streamed)) {
      busiest = index;
      most_operations = facts.operations;
    }
  }
  if (!busiest) return;
  for (StagePlan& plan : options[*busiest]) plan.prefetch = 1;
}

std::vector<StagePlan> cpu_stage_plans(const StageFacts& facts) {
  if (!facts.stage.unrolled.empty()) return {transform_plan(facts)};
  const std::vector<RankedPlan> tilings = rank_plans(facts);
  std::vector<StagePlan> plans;
  for (const RankedPlan& tiling : tilings) {
    if (tiling.cycles <= kAlternativeSlack * tilings[0].cycles) plans.push_back(tiling.plan);
  }
  for (StagePlan& plan : plans)
    plan.prefetch = std::ranges::count(facts.prepared, true) > 0 ? 1 : 0;
  const int64_t bytes = facts.pipeline.kernel.tensors[facts.stage.target].bytes();
  if (can_stream(facts.pipeline, facts.stage) && bytes >= kBytesWorthTryingToStream &&
      !plans.empty() && !(facts.stage.placed && is_read(facts.pipeline, facts.stage.target))) {
    // The size of the last cache is not known, so the other choice is the runner-up.
    plans.insert(plans.begin(), StagePlan(plans[0]));
    plans[bytes >= kBytesWorthStreaming && !facts.stage.reduces() ? 0 : 1].stream = 1;
  }
  plans.push_back(plain_plan(facts.pipeline, facts.stage));
  return plans;
}

}  // namespace kerntune
