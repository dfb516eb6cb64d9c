#include "tuner/schedule/shared_tile.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "tuner/base/interval.h"
#include "tuner/pipeline/addressing.h"
#include "tuner/schedule/matrix_product.h"

namespace kerntune {
namespace {

constexpr int kBankBytes = 4;
constexpr int64_t kMostUsesInRun = 8;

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

// Of the loads that give values, and not indices.
int narrowest_load_bytes(const Pipeline& pipeline, NodeId root, int bytes) {
  const std::vector<Node>& nodes = pipeline.kernel.nodes;
  std::set<NodeId> values{root};
  const std::vector<NodeId> under = pipeline.nodes_under(root);
  for (auto id = under.rbegin(); id != under.rend(); ++id) {
    if (!values.contains(*id)) continue;
    const Node& node = nodes[*id];
    if (node.op == Op::load) {
      bytes = std::min(bytes, bytes_of(pipeline.kernel.tensors[node.tensor].type));
    } else {
      values.insert(node.operands.begin(), node.operands.end());
    }
  }
  return bytes;
}

// A run stays within the inner axes that are contiguous, such as a pixel's channels. A factor that
// is widened on its way fills an access with its source's bytes.
int64_t copied_run(const Pipeline& pipeline, const Stage& stage, const SharedTile& tile,
                   bool is_factor) {
  const Addressing source = addressing_of(pipeline, stage, tile.node);
  const auto& [dimension, span, pitch] = tile.sides.back();
  const int last = source.last_addressing(dimension);
  Dimension inner{last, last};
  if (!source.has_columns(inner)) return 1;
  while (inner.first > dimension.first && source.has_columns({inner.first - 1, last}))
    --inner.first;
  const int own = bytes_of(tile.type);
  const int bytes = is_factor ? narrowest_load_bytes(pipeline, tile.node, own) : own;
  const int64_t loaded = source.aligned_run(
      inner, std::gcd(extent_of(pipeline, stage, inner), kWidestAccessBytes / bytes));
  const int64_t uses = extent_of(pipeline, stage, {last + 1, dimension.last});  // Of each.
  return std::gcd(span, loaded * std::gcd<int64_t>(uses, kMostUsesInRun));
}

}  // namespace

int64_t SharedTile::runs() const {
  int64_t count = 1;
  for (const TileSide& side : sides) count *= side.span;
  return count / run;
}

const TileSide& SharedTile::row() const {
  return *std::ranges::min_element(sides, {}, &TileSide::pitch);
}

bool SharedTile::can_swizzle() const {
  if (sides.size() < 2) return false;
  const int64_t row_bytes = row().span * bytes_of(type);
  return row_bytes > kWidestAccessBytes && is_power_of_two(row_bytes);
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
  SharedTile tile{operand, stored_type_of(pipeline.kernel, operand),
                  sides_in_source_order(pipeline, stage, schedule, staging)};
  const auto product = matrix_product_of(pipeline, stage, schedule);
  const MatrixFactor* factor = product ? product->factor_of(staging.operand) : nullptr;
  if (factor != nullptr) std::tie(tile.node, tile.type) = std::pair(factor->node, factor->type);
  const int bytes = bytes_of(tile.type);
  if (!tile.sides.empty()) {
    tile.run = copied_run(pipeline, stage, tile, factor != nullptr);
    auto row = std::ranges::find(tile.sides, staging.along, &TileSide::dimension);
    if (row == tile.sides.end()) --row;
    row->pitch = 1;
    tile.elements = row->span;
    const int access = bytes_across_rows(
        tile, row->dimension, staged_loops(pipeline, stage, schedule, staging), schedule);
    if (tile.sides.size() > 1 && access > 0 && !staging.swizzled) {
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
