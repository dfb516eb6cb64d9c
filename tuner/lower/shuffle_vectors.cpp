#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "tuner/lower/passes.h"

namespace kerntune {
namespace {

// Vector accesses whose lanes lie `stride` apart, and that differ only by a constant offset.
struct Family {
  BufferId buffer;
  Expr base;  // The first lane's index, without the constant.
  int64_t stride;
  int lanes;
  Expr mask;
  auto operator<=>(const Family&) const = default;
};

// Members at consecutive offsets: the columns of a matrix whose rows are contiguous.
template <typename Member>
struct Columns {
  Family family;
  int64_t offset;
  std::vector<Member> members;
};

// The runs that fill enough of a square to be cheaper than taking each lane alone.
template <typename Member>
std::vector<Columns<Member>> find_columns(const std::map<Family, std::map<int64_t, Member>>& all) {
  std::vector<Columns<Member>> runs;
  for (const auto& [family, members] : all) {
    for (const auto& [offset, member] : members) {
      if (runs.empty() || runs.back().family != family ||
          runs.back().offset + std::ssize(runs.back().members) != offset ||
          std::ssize(runs.back().members) == family.lanes) {
        runs.push_back({family, offset, {}});
      }
      runs.back().members.push_back(member);
    }
  }
  std::erase_if(runs, [](const auto& run) {
    return std::ssize(run.members) < std::max(2, run.family.lanes / 4) ||
           std::abs(run.family.stride) < std::ssize(run.members) + 1;
  });
  return runs;
}

class Shuffler {
 public:
  explicit Shuffler(LoopNest& nest) : nest_(nest), exprs_(nest.exprs) {}

  Block rewrite(const Block& run) { return rewrite_stores(rewrite_loads(run)); }

 private:
  // Whether replacing the lane number by a constant gives the expression's value in that lane.
  bool is_lane_wise(Expr expr) const {
    bool lane_wise = true;
    for_each_expr(exprs_, {If{expr}}, [&](Expr part) {
      const ExprNode& node = exprs_[part];
      lane_wise &= node.lanes == 1 || node.kind == ExprKind::lane ||
                   node.kind == ExprKind::linear || node.kind == ExprKind::apply;
    });
    return lane_wise;
  }

  std::optional<std::pair<Family, int64_t>> classify(BufferId buffer, Expr index, Expr mask) {
    const int lanes = exprs_[index].lanes;
    if (lanes == 1 || exprs_[index].range.is_whole()) return std::nullopt;
    const LinearForm form = exprs_.form_of(index);
    const Expr lane = exprs_.lane(lanes);
    const int64_t stride = form.coefficient(lane);
    const Expr base = exprs_.offset(exprs_.add(index, lane, -stride), -form.offset);
    if (stride == 1 || exprs_[base].lanes > 1 || !is_lane_wise(mask)) return std::nullopt;
    return std::pair(Family{buffer, base, stride, lanes, mask}, form.offset);
  }

  // Within 128-bit blocks it interleaves, and between them it swaps halves, because those are the
  // shuffles that every instruction set has as one instruction.
  std::vector<Expr> transpose(std::vector<Expr> rows, DType type) {
    const int lanes = static_cast<int>(rows.size());
    const int block = std::min(lanes, 16 / std::max(4, bytes_of(type)));
    const auto exchange = [&](int distance, const auto& source_of) {
      for (int row = 0; row < lanes; ++row) {
        if ((row & distance) != 0) continue;
        const Expr first = rows[row];
        const Expr second = rows[row + distance];
        for (int half : {0, 1}) {
          std::vector<int64_t> picks(lanes);
          for (int lane = 0; lane < lanes; ++lane) picks[lane] = source_of(lane, half);
          rows[row + half * distance] = exprs_.shuffle(first, second, std::move(picks));
        }
      }
    };
    for (int distance = block / 2; distance >= 1; distance /= 2) {
      exchange(distance, [&](int lane, int half) {
        return lane / block * block + half * block / 2 + lane % block / 2 + lane % 2 * lanes;
      });
    }
    for (int distance = block; distance < lanes; distance *= 2) {
      exchange(distance, [&](int lane, int half) {
        return (lane & ~distance) + half * distance + ((lane & distance) != 0 ? lanes : 0);
      });
    }
    return rows;
  }

  // The index and mask of the contiguous vector that holds one lane of each column.
  template <typename Member>
  std::pair<Expr, Expr> row_of(const Columns<Member>& columns, int row) {
    const Family& family = columns.family;
    const Expr lane = exprs_.lane(family.lanes);
    ExprPool::Replacements this_lane{{lane, exprs_.integer(row)}};
    return {exprs_.offset(exprs_.add(family.base, lane), columns.offset + row * family.stride),
            exprs_.both(exprs_.substitute(family.mask, this_lane),
                        exprs_.less(lane, exprs_.integer(std::ssize(columns.members))))};
  }

  // How far each lane's element lies from the first's, if that is a constant.
  std::optional<std::vector<int64_t>> lane_offsets(Expr index) {
    if (exprs_[index].lanes == 1 || exprs_[index].range.is_whole() || !is_lane_wise(index)) {
      return std::nullopt;
    }
    std::vector<int64_t> offsets;
    for (int lane = 0; lane < exprs_[index].lanes; ++lane) {
      const ExprNode& offset = exprs_[exprs_.add(in_lane(index, lane), in_lane(index, 0), -1)];
      if (offset.kind != ExprKind::constant) return std::nullopt;
      offsets.push_back(offset.integer);
    }
    return offsets;
  }

  Expr in_lane(Expr vector, int lane) {
    ExprPool::Replacements this_lane{{exprs_.lane(exprs_[vector].lanes), exprs_.integer(lane)}};
    return exprs_.substitute(vector, this_lane);
  }

  // Which of the elements from `start` on a load with these offsets may touch.
  Expr mask_of_window(const std::vector<int64_t>& offsets, int64_t start, Expr mask) {
    const int lanes = static_cast<int>(offsets.size());
    if (exprs_[mask].lanes == 1) {
      const Expr count = exprs_.integer(std::ranges::max(offsets) - start + 1);
      return exprs_.both(mask, exprs_.less(exprs_.lane(lanes), count));
    }
    // Several lanes may read one element, and each round takes one of them.
    std::vector<std::vector<int64_t>> rounds;
    std::vector<size_t> readers(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      const int64_t element = offsets[lane] - start;
      if (element < 0 || element >= lanes) continue;
      if (readers[element] == rounds.size()) rounds.emplace_back(lanes, lanes);
      rounds[readers[element]++][element] = lane;
    }
    Expr any = exprs_.boolean(false);
    for (std::vector<int64_t>& owners : rounds) {
      any = exprs_.apply(Op::logical_or,
                         {any, exprs_.shuffle(mask, exprs_.boolean(false), std::move(owners))});
    }
    return any;
  }

  // A load whose elements lie within two vectors, such as every second one or each one twice. The
  // vectors overlap, so as not to pass the last element.
  std::optional<Expr> load_window(const ExprNode& load) {
    const Expr index = load.operands[0];
    const Expr mask = load.operands[1];
    const Expr lane = exprs_.lane(load.lanes);
    if (exprs_[exprs_.add(index, lane, -1)].lanes == 1) return std::nullopt;
    const std::optional<std::vector<int64_t>> offsets = lane_offsets(index);
    if (!offsets) return std::nullopt;
    const auto [low, high] = std::ranges::minmax(*offsets);
    if (1.0 * high - low >= 2 * load.lanes) return std::nullopt;
    const auto window = [&](int64_t start) {
      return nest_.load(static_cast<BufferId>(load.integer),
                        exprs_.offset(exprs_.add(in_lane(index, 0), lane), start),
                        mask_of_window(*offsets, start, mask));
    };
    const int64_t second = std::max(low, high - load.lanes + 1);
    std::vector<int64_t> picks;
    for (const int64_t offset : *offsets) {
      picks.push_back(offset - low < load.lanes ? offset - low : offset - second + load.lanes);
    }
    const bool shares =
        std::ranges::adjacent_find(*offsets) != offsets->end() || !std::ranges::is_sorted(*offsets);
    const Expr picked = exprs_.shuffle(window(low), window(second), std::move(picks));
    // A lane that is masked off must give 0, even if another lane has read its element.
    if (!shares || exprs_[mask].lanes == 1) return picked;
    return exprs_.apply(Op::where, {mask, picked, exprs_.zero(load.type)});
  }

  Block rewrite_loads(const Block& stores) {
    std::map<Family, std::map<int64_t, Expr>> families;
    ExprPool::Replacements replacements;
    for_each_expr(exprs_, stores, [&](Expr expr) {
      const ExprNode& load = exprs_[expr];
      const auto buffer = static_cast<BufferId>(load.integer);
      if (load.kind != ExprKind::load || load.lanes == 1) return;
      if (const std::optional<Expr> windowed = load_window(load)) {
        replacements.emplace(expr, *windowed);
      } else if (const auto found = classify(buffer, load.operands[0], load.operands[1]);
                 found && (nest_.buffers[buffer].read_only || !writes(stores, buffer))) {
        families[found->first].emplace(found->second, expr);
      }
    });
    for (const Columns<Expr>& columns : find_columns(families)) {
      std::vector<Expr> rows;
      for (int row = 0; row < columns.family.lanes; ++row) {
        const auto [index, mask] = row_of(columns, row);
        rows.push_back(nest_.load(columns.family.buffer, index, mask));
      }
      rows = transpose(std::move(rows), exprs_[columns.members[0]].type);
      for (size_t i = 0; i < columns.members.size(); ++i)
        replacements[columns.members[i]] = rows[i];
    }
    return replacements.empty() ? stores : substitute(exprs_, stores, replacements);
  }

  static bool writes(const Block& stores, BufferId buffer) {
    return std::ranges::any_of(
        stores, [&](const Stmt& stmt) { return std::get<Assign>(stmt).buffer == buffer; });
  }

  // A tile's stores go to distinct elements, so the earlier columns can wait for the last.
  Block rewrite_stores(const Block& stores) {
    std::map<Family, std::map<int64_t, size_t>> families;
    std::vector<Block> replaced;
    for (const Stmt& stmt : stores) {
      const auto& store = std::get<Assign>(stmt);
      if (const auto found = classify(store.buffer, store.index, store.mask)) {
        families[found->first].emplace(found->second, replaced.size());
      }
      replaced.push_back({stmt});
    }
    for (const Columns<size_t>& columns : find_columns(families)) {
      const auto [first, last] = std::ranges::minmax(columns.members);
      const BufferId buffer = columns.family.buffer;
      // A store to another buffer in between may change what an earlier column reads.
      if (std::any_of(stores.begin() + first, stores.begin() + last,
                      [&](const Stmt& stmt) { return std::get<Assign>(stmt).buffer != buffer; })) {
        continue;
      }
      const DType type = compute_type(nest_.buffers[buffer].type);
      std::vector<Expr> rows(columns.family.lanes, exprs_.zero(type));
      for (size_t i = 0; i < columns.members.size(); ++i) {
        rows[i] = std::get<Assign>(stores[columns.members[i]]).value;
        replaced[columns.members[i]].clear();
      }
      rows = transpose(std::move(rows), type);
      for (int row = 0; row < columns.family.lanes; ++row) {
        const auto [index, mask] = row_of(columns, row);
        if (!exprs_.is_false(mask))
          replaced[last].emplace_back(Assign{buffer, index, rows[row], mask});
      }
    }
    Block result;
    for (Block& block : replaced) append(result, std::move(block));
    return result;
  }

  LoopNest& nest_;
  ExprPool& exprs_;
};

}  // namespace

void shuffle_vectors(LoopNest& nest) {
  rewrite_store_runs(nest, [&](const Block& run) { return Shuffler(nest).rewrite(run); });
}

}  // namespace kerntune
