#include "tuner/lower/pack.h"

#include <algorithm>
#include <tuple>

#include "tuner/pipeline/addressing.h"

namespace kerntune {
namespace {

constexpr double kMostNarrowUses = 16;
constexpr int64_t kCacheLineBytes = 64;
// The hardware stops at the end of a page.
constexpr int64_t kLeastPrefetchBytes = 8 << 10;

std::vector<Loop> merge_neighbours(const std::vector<Loop>& digits) {
  std::vector<Loop> merged;
  for (const Loop& digit : digits) {
    if (!merged.empty() && merged.back().dimension == digit.dimension &&
        merged.back().stride == digit.span()) {
      merged.back() = {digit.dimension, digit.stride, merged.back().extent * digit.extent,
                       digit.role};
    } else {
      merged.push_back(digit);
    }
  }
  return merged;
}

}  // namespace

PackedOperand::PackedOperand(const Lowering& lowering, const Stage& stage,
                             const StageSchedule& schedule, Staging staging, Cursor outside)
    : lowering_(lowering),
      stage_(stage),
      node_(stage.operands[staging.operand]),
      level_(staging.level),
      prepared_(is_prepared(lowering.pipeline, stage, staging)),
      shared_(prepared_ || staging.level < schedule.parallel_loops()),
      outside_(std::move(outside)) {
  const Kernel& kernel = lowering.pipeline.kernel;
  std::vector<Loop> digits = staged_loops(lowering.pipeline, stage, schedule, staging);
  plan_copy(digits);
  layout_ = merge_neighbours(digits);
  Buffer buffer{.label = "packed",
                .memory = prepared_                                   ? Memory::prepared
                          : shared_ || schedule.parallel_loops() == 0 ? lowering.tile_memory
                                                                      : Memory::thread_scratch,
                .type = kernel.nodes[node_].type};
  // Weights that are used only a few times cost more to fetch than to widen.
  const bool is_seldom_used = kernel.points(stage.axes) <=
                              kMostNarrowUses * kernel.points(lowering.pipeline.free_axes[node_]);
  const Node& operand = kernel.nodes[node_];
  const NodeId source = operand.op == Op::cast ? operand.operands[0] : node_;
  const Node& load = kernel.nodes[source];
  if (prepared_ && is_seldom_used && load.op == Op::load && !kernel.has_else(load) &&
      bytes_of(kernel.tensors[load.tensor].type) < bytes_of(operand.type)) {
    copied_ = source;
    buffer.type = kernel.tensors[load.tensor].type;
  }
  for (const Loop& digit : layout_) buffer.elements *= digit.extent;
  buffer_ = lowering.nest.add_buffer(std::move(buffer));
}

// Otherwise a vector at the end of one block would reach into the next.
bool PackedOperand::holds_whole_vectors(const Sweep& sweep, int64_t lanes) const {
  return sweep.span % lanes == 0 ||
         sweep.span >= extent_of(lowering_.pipeline, stage_, sweep.dimension);
}

void PackedOperand::plan_copy(std::vector<Loop>& digits) {
  const Addressing source = addressing_of(lowering_.pipeline, stage_, node_);
  std::map<Dimension, Sweep> sweeps;
  for (const Loop& digit : digits) {
    Sweep& sweep = sweeps.try_emplace(digit.dimension, Sweep{digit.dimension}).first->second;
    sweep.span *= digit.extent;
    if (digit.role == Role::vector) sweep.lanes = digit.extent;
  }
  for (const auto& entry : sweeps) sweeps_.push_back(entry.second);
  if (sweeps_.empty()) return;
  // Read in the source's order. Vectors whose masks or offsets take divisions go outermost instead,
  // and then what else their masks depend on, so that those are seldom worked out.
  const auto divides = [&](const Sweep& sweep) {
    return sweep.lanes > 1 && sweep.dimension.first < sweep.dimension.last &&
           !source.is_even(sweep.dimension);
  };
  const bool has_costly_masks = std::ranges::any_of(sweeps_, divides);
  std::ranges::stable_sort(sweeps_, std::greater(), [&](const Sweep& sweep) {
    const int64_t stride = std::abs(source.strides[sweep.dimension.last].value_or(1));
    return std::tuple(divides(sweep), has_costly_masks && source.is_guarded(sweep.dimension),
                      sweep.lanes > 1 && stride <= 2 ? 0 : stride, -sweep.lanes);
  });

  Sweep& inner = sweeps_.back();
  const auto vectorised = std::ranges::find_if(sweeps_, [](const Sweep& s) { return s.lanes > 1; });
  const bool contiguous = source.stride(inner.dimension) == 1;
  if (vectorised != sweeps_.end() && source.stride(vectorised->dimension) > 2 && contiguous &&
      holds_whole_vectors(inner, vectorised->lanes)) {
    // A square tile, which shuffle_vectors turns into a transposition in registers.
    inner.upcast = std::min(inner.span, vectorised->lanes);
    return;
  }
  for (const Loop& digit : digits) {
    const auto sweep = std::ranges::find(sweeps_, digit.dimension, &Sweep::dimension);
    if (digit.role == Role::upcast && digit.stride == sweep->upcast * sweep->lanes) {
      sweep->upcast *= digit.extent;
    }
  }
  // The stage reads single elements, in any layout. Keeping the source's lets vectors do the copy.
  const int lanes = native_lanes(lowering_.pipeline, stage_, lowering_.target.limits.vector_bytes);
  if (vectorised == sweeps_.end() && contiguous && inner.upcast == 1 && inner.span >= lanes &&
      holds_whole_vectors(inner, lanes)) {
    inner.lanes = lanes;
    std::stable_partition(digits.begin(), digits.end(),
                          [&](const Loop& digit) { return digit.dimension != inner.dimension; });
  }
}

Expr PackedOperand::index_at(const Cursor& cursor) const {
  ExprPool& exprs = lowering_.nest.exprs;
  Expr index = exprs.integer(0);
  for (const Loop& digit : layout_) {
    // A loop's own counter is exact, where dividing the position would leave work for run time.
    Expr value = exprs.integer(0);
    bool exact = true;
    for (size_t level = level_; level < cursor.entered().size(); ++level) {
      const auto& [loop, header, counted] = cursor.entered()[level];
      if (loop.dimension != digit.dimension || loop.span() <= digit.stride ||
          loop.stride >= digit.span()) {
        continue;
      }
      const bool is_top = digit.span() >= extent_of(lowering_.pipeline, stage_, digit.dimension);
      exact &= loop.stride % digit.stride == 0 && (loop.span() <= digit.span() || is_top);
      value = exprs.add(value, counted, loop.stride / digit.stride);
    }
    if (!exact) {
      const Expr within =
          exprs.add(cursor.position(digit.dimension), outside_.position(digit.dimension), -1);
      value = exprs.modulo(exprs.quotient(within, digit.stride), digit.extent);
    }
    index = exprs.add(value, index, digit.extent);
  }
  return index;
}

Launch PackedOperand::copy() const {
  ExprPool& exprs = lowering_.nest.exprs;
  Cursor cursor = outside_;
  for (const Sweep& sweep : sweeps_) {
    // Where the layout cuts this dimension, so do the loops, which keeps addresses linear.
    const int64_t tile = sweep.upcast * sweep.lanes;
    std::vector<int64_t> strides{tile};
    for (const Loop& digit : layout_) {
      if (digit.dimension == sweep.dimension && digit.stride % tile == 0) {
        strides.push_back(digit.stride);
      }
    }
    std::ranges::sort(strides, std::greater());
    int64_t span = sweep.span;
    for (int64_t stride : strides) {
      if (span > stride) cursor.enter({sweep.dimension, stride, ceil_div(span, stride)});
      span = stride;
    }
  }
  const int threads = shared_ && !cursor.entered().empty() ? 1 : 0;
  for (const Sweep& sweep : sweeps_) {
    if (sweep.upcast > 1) cursor.enter({sweep.dimension, sweep.lanes, sweep.upcast, Role::upcast});
  }
  Expr mask = exprs.boolean(true);
  for (const Sweep& sweep : sweeps_) {
    if (sweep.lanes > 1) cursor.enter({sweep.dimension, 1, sweep.lanes, Role::vector});
    // The stage reads whole vectors, so their spare lanes get values and not garbage.
    const bool padded = layout_.back().role == Role::vector;
    mask = exprs.both(mask, padded ? cursor.live(sweep.dimension) : cursor.valid(sweep.dimension));
  }
  const Assign store{buffer_, index_at(cursor), translate(lowering_, copied_, cursor.axis_values()),
                     mask};
  const int depth = static_cast<int>(cursor.entered().size());
  Launch launch = cursor.launch(threads, cursor.wrap(level_ + threads, depth, {store}));
  launch.prepares = prepared_;
  return launch;
}

Block PackedOperand::prefetch(const Cursor& cursor) const {
  ExprPool& exprs = lowering_.nest.exprs;
  const auto moves = [&](const Loop& loop) {
    return depends(lowering_.pipeline, stage_, node_, loop.dimension);
  };
  const Cursor::Slot pass =
      cursor.slot(0, [&](const Loop& loop) { return loop.role == Role::serial && !moves(loop); });
  int64_t block = 0;
  int64_t step = 1;
  ExprPool::Replacements at_start;
  for (const auto& [loop, header, digit] : cursor.entered()) {
    if (loop.role == Role::serial && !moves(loop)) block = std::max<int64_t>(block, 1);
    if (moves(loop)) block *= loop.extent;
    if (!in_tile(loop.role)) continue;
    at_start[digit] = exprs.integer(0);
    if (moves(loop)) step *= loop.extent;
  }
  const Buffer& buffer = lowering_.nest.buffers[buffer_];
  if (!prepared_ || block == buffer.elements) return {};
  block = std::max(block, kLeastPrefetchBytes / bytes_of(buffer.type));
  const int64_t share = ceil_div(step, pass.count);
  const Expr first = exprs.add(exprs.substitute(index_at(cursor), at_start), pass.index, share);
  Block requests;
  for (int64_t offset = 0; offset < share; offset += kCacheLineBytes / bytes_of(buffer.type))
    requests.emplace_back(
        Instruction{Opcode::prefetch, {{buffer_, exprs.offset(first, block + offset)}}});
  return requests;
}

Expr PackedOperand::read(const Cursor& cursor) const {
  const Expr stored = lowering_.nest.load({buffer_, index_at(cursor)});
  return translate(lowering_, node_, {}, {{copied_, stored}});
}

}  // namespace kerntune
