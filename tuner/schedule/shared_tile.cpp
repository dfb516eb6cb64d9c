#include "tuner/schedule/shared_tile.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "tuner/base/interval.h"
#include "tuner/pipeline/addressing.h"

namespace kerntune {
namespace {

constexpr int kBankBytes = 4;

// Threads that touch one column of several rows hit different banks if a row is an odd number of
// their accesses long. This gives the size of such an access, or 0 if no warp crosses rows.
int bytes_across_rows(const SharedTile& tile, Dimension row, const std::vector<Loop>& digits,
                      const StageSchedule& schedule) {
  if (schedule.uses_matrix_unit()) {
    // Of 32-bit factors, a warp reads 8 neighbours from each of 4 steps of the reduction.
    const bool by_steps = bytes_of(tile.type) == 4 && row != schedule.loops.back().dimension;
    return by_steps ? 8 * kBankBytes : kWidestAccessBytes;
  }
  const Loop* fastest = nullptr;
  bool reads_runs = false;
  for (const Loop& digit : digits) {
    if (in_block(digit.role)) fastest = &digit;
    reads_runs |= digit.dimension == row && digit.stride == 1 && in_tile(digit.role) &&
                  digit.extent * bytes_of(tile.type) % kWidestAccessBytes == 0;
  }
  if (fastest != nullptr && fastest->dimension != row) {
    return reads_runs ? kWidestAccessBytes : std::max(kBankBytes, bytes_of(tile.type));
  }
  return tile.sides.back().dimension == row ? 0 : kWidestAccessBytes;
}

int64_t copied_run(const Pipeline& pipeline, const Stage& stage, NodeId operand,
                   const SharedTile& tile) {
  const Addressing source = addressing_of(pipeline, stage, operand);
  const auto& [dimension, span, pitch] = tile.sides.back();
  if (!source.has_columns(dimension)) return 1;
  const int64_t run = std::gcd(std::gcd(span, extent_of(pipeline, stage, dimension)),
                               kWidestAccessBytes / bytes_of(tile.type));
  return source.aligned_run(dimension, run);
}

}  // namespace

int64_t SharedTile::runs() const {
  int64_t count = 1;
  for (const TileSide& side : sides) count *= side.span;
  return count / run;
}

DType stored_type_of(const Kernel& kernel, NodeId operand) {
  const Node& node = kernel.nodes[operand];
  if (node.op == Op::cast) return node.cast_to;
  if (node.op != Op::load) return node.type;
  if (kernel.has_else(node)) {
    const Node& other = kernel.nodes[node.operands.back()];
    if (other.op != Op::literal || other.integer != 0 || other.real != 0) return node.type;
  }
  return kernel.tensors[node.tensor].type;
}

std::vector<TileSide> sides_in_source_order(const Pipeline& pipeline, const Stage& stage,
                                            const StageSchedule& schedule, const Staging& staging) {
  std::map<Dimension, int64_t> spans;
  for (const Loop& digit : staged_loops(pipeline, stage, schedule, staging)) {
    spans[digit.dimension] = std::max(spans[digit.dimension], digit.span());
  }
  std::vector<TileSide> sides;
  sides.reserve(spans.size());
  for (const auto& [dimension, span] : spans) sides.push_back({dimension, span});
  const Addressing source = addressing_of(pipeline, stage, stage.operands[staging.operand]);
  std::ranges::stable_sort(sides, std::greater(),
                           [&](const TileSide& side) { return source.scatter(side.dimension); });
  return sides;
}

SharedTile shared_tile_of(const Pipeline& pipeline, const Stage& stage,
                          const StageSchedule& schedule, const Staging& staging) {
  const NodeId operand = stage.operands[staging.operand];
  SharedTile tile{stored_type_of(pipeline.kernel, operand),
                  sides_in_source_order(pipeline, stage, schedule, staging)};
  const int bytes = bytes_of(tile.type);
  if (!tile.sides.empty()) {
    tile.run = copied_run(pipeline, stage, operand, tile);
    auto row = std::ranges::find(tile.sides, staging.along, &TileSide::dimension);
    if (row == tile.sides.end()) --row;
    row->pitch = 1;
    tile.elements = row->span;
    const int access = bytes_across_rows(
        tile, row->dimension, staged_loops(pipeline, stage, schedule, staging), schedule);
    if (tile.sides.size() > 1 && access > 0) {
      tile.elements = (ceil_div(row->span * bytes, access) | 1) * access / bytes;
    }
    for (auto side = tile.sides.rbegin(); side != tile.sides.rend(); ++side) {
      if (side->pitch != 0) continue;
      side->pitch = tile.elements;
      tile.elements *= side->span;
    }
  }
  tile.elements = round_up(tile.elements, kWidestAccessBytes / bytes);
  return tile;
}

}  // namespace kerntune
