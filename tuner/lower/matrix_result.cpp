#include "tuner/lower/matrix_result.h"

#include <algorithm>
#include <numeric>

#include "tuner/pipeline/addressing.h"

namespace kerntune {
namespace {

class MatrixResult {
 public:
  MatrixResult(const MatrixLayout& layout, const StageResult& result)
      : layout_(layout), result_(result) {}

  Block deliver() const {
    Block block = scale_sums();
    append(block, checked_stores());
    return block;
  }

 private:
  Expr always() const { return exprs_.boolean(true); }

  Block scale_sums() const {
    if (layout_.product.final_scales.empty()) return {};
    const std::vector<Fragment::Corner> places = layout_.sum_places();
    Block block;
    for (int i = 0; i < std::ssize(places); ++i) {
      Cursor at = layout_.at_element(layout_.rows, layout_.columns, layout_.unit.c, places[i]);
      at.enter(layout_.depth, exprs_.integer(0));
      const Place sum = layout_.sum(i);
      Expr value = nest_.load(sum);
      for (const NodeId scale : layout_.product.final_scales)
        value =
            exprs_.apply(Op::mul, {value, translate(layout_.lowering, scale, at.axis_values())});
      // A sum is never -0.
      value = exprs_.apply(Op::add, {value, exprs_.zero(layout_.unit.sum_type)});
      block.emplace_back(Assign{sum.buffer, sum.index, value, always()});
    }
    return layout_.cursor.wrap_tile(is_upcast, std::move(block));
  }

  // Scales are applied in another order than the formula's, which shows only where a sum is not
  // finite. The lanes of such a row then compute their sums again, term by term.
  Block checked_stores() const {
    Block fast = stores();
    const MatrixProduct& product = layout_.product;
    if ((product.scales.empty() && product.final_scales.empty()) ||
        !is_float(layout_.unit.sum_type))
      return fast;
    const BufferId probe = nest_.add_buffer({"probe", Memory::registers, DType::f32});
    const Expr zero = exprs_.zero(DType::f32);
    const Expr value = nest_.load({probe, exprs_.integer(0)});
    const auto set = [&](Expr to) { return Assign{probe, exprs_.integer(0), to, always()}; };
    const Expr each = exprs_.variable("sum", {0, nest_.buffers[layout_.sums].elements - 1});
    const Expr nothing = exprs_.apply(Op::mul, {nest_.load({layout_.sums, each}), zero});
    Block block{set(zero)};
    append(block, make_unrolled(exprs_, each, {set(exprs_.accumulate(Op::add, value, nothing))}));
    for (int distance = 1; distance < kLanesInARow; distance *= 2)
      block.emplace_back(set(exprs_.apply(Op::add, {value, exprs_.exchange(value, distance)})));
    const Expr is_finite = exprs_.apply(Op::eq, {value, zero});
    for (Assign* store : statements_in<Assign>(fast))
      store->mask = exprs_.both(store->mask, is_finite);
    append(block, std::move(fast));
    append(block, make_branch(exprs_, {exprs_.apply(Op::logical_not, {is_finite}), again(), {}}));
    return {Allocate{probe, std::move(block)}};
  }

  // How many neighbouring matrices fill a thread's widest store.
  int64_t matrices_in_store() const {
    const Cursor::Entered* neighbours = layout_.neighbours();
    const Pipeline& pipeline = layout_.lowering.pipeline;
    const Addressing output = output_addressing(pipeline, layout_.stage);
    const Dimension columns = layout_.columns.dimension;
    if (neighbours == nullptr || layout_.stage.placed || output.stride(columns) != 1) return 1;
    const int bytes = result_.parts() > 1 ? bytes_of(result_.type()) : output.bytes;
    const int64_t width = output.aligned_run(
        columns, std::gcd(extent_of(pipeline, layout_.stage, columns), kWidestAccessBytes / bytes));
    return std::gcd(neighbours->loop.extent, std::max<int64_t>(1, width / layout_.unit.c.run));
  }

  // A lane has two neighbours of each matrix's row. The four lanes of a row trade these pairs, by
  // swapping bits of their own numbers with bits of the matrices', until each has one run.
  Block stores() const {
    const Cursor& cursor = layout_.cursor;
    const std::vector<Fragment::Corner> places = layout_.sum_places();
    const int64_t group = matrices_in_store();
    Block block;
    if (group == 1) {
      for (int i = 0; i < std::ssize(places); ++i) {
        block.emplace_back(result_.deliver(
            layout_.at_element(layout_.rows, layout_.columns, layout_.unit.c, places[i]),
            nest_.load(layout_.sum(i))));
      }
      return cursor.wrap_tile(is_upcast, std::move(block));
    }
    const Cursor::Entered& neighbours = *layout_.neighbours();
    for (int64_t first = 0; first < neighbours.loop.extent; first += group) {
      for (int i = 0; i < std::ssize(places); ++i)
        append(block, traded(first, group, i, places[i]));
    }
    const auto others = [&](const Loop& loop) {
      return is_upcast(loop) && loop != neighbours.loop;
    };
    return cursor.wrap_tile(others, std::move(block));
  }

  // The stores for sum `number` of each matrix in a group.
  Block traded(int64_t first, int64_t group, int number, Fragment::Corner place) const {
    const Expr digit = layout_.neighbours()->digit;
    const int64_t run = layout_.unit.c.run;
    std::vector<Expr> values;
    for (int64_t matrix = 0; matrix < group; ++matrix) {
      ExprPool::Replacements own{{digit, exprs_.integer(first + matrix)}};
      values.push_back(exprs_.substitute(nest_.load(layout_.sum(number)), own));
    }
    const int64_t lanes = std::min<int64_t>(group, kLanesInARow);  // That trade with each other.
    const int64_t kept = group / lanes;
    for (int distance = 1; distance < lanes; distance *= 2) {
      const Expr is_low =
          exprs_.less(exprs_.modulo(exprs_.quotient(layout_.lane, distance), 2), exprs_.integer(1));
      const int64_t step = distance * kept;
      for (int64_t low = 0; low < group; ++low) {
        if ((low & step) != 0) continue;
        const auto [a, b] = std::pair(values[low], values[low + step]);
        const Expr got = exprs_.exchange(exprs_.apply(Op::where, {is_low, b, a}), distance);
        values[low] = exprs_.apply(Op::where, {is_low, a, got});
        values[low + step] = exprs_.apply(Op::where, {is_low, got, b});
      }
    }
    const Expr in_row = exprs_.modulo(layout_.lane, kLanesInARow);
    const Expr own_pairs =
        exprs_.add(exprs_.scale(exprs_.modulo(in_row, lanes), kept * kLanesInARow),
                   exprs_.quotient(in_row, lanes), lanes);
    Block block;
    for (int64_t i = 0; i < group; ++i) {
      const Expr pair = exprs_.offset(own_pairs, i % kept * kLanesInARow + i / kept);
      const Cursor at = layout_.moved(
          layout_.rows, exprs_.offset(exprs_.quotient(layout_.lane, kLanesInARow), place.row),
          layout_.columns, exprs_.add(exprs_.integer(place.column), pair, run));
      ExprPool::Replacements start{{digit, exprs_.integer(first)}};
      append(block, substitute(exprs_, {result_.deliver(at, values[i])}, start));
    }
    return block;
  }

  Block again() const {
    const MatrixUnit& unit = layout_.unit;
    const Expr half = exprs_.variable("half", {0, unit.m / kFragmentRows - 1});
    const Expr column = exprs_.variable("column", {0, unit.c.run - 1});
    const Expr step = exprs_.variable("step", {0, unit.k - 1});
    const Cursor output = layout_.moved(
        layout_.rows, exprs_.add(exprs_.quotient(layout_.lane, kLanesInARow), half, kFragmentRows),
        layout_.columns, exprs_.add(column, exprs_.modulo(layout_.lane, kLanesInARow), unit.c.run));
    Cursor at = output;
    at.enter(layout_.depth, step);
    const auto counting = [&](Expr variable, Block body) {
      const Expr end = exprs_.integer(exprs_.count_of(variable));
      return make_loop(exprs_, {variable, exprs_.integer(0), end, false, std::move(body)});
    };
    const auto rolled = [&](const Cursor::Filter& chosen, Block body) {
      for (auto one = at.entered().rbegin(); one != at.entered().rend(); ++one) {
        const For& header = one->header;
        if (chosen(one->loop))
          body = make_loop(exprs_,
                           {header.variable, header.begin, header.end, false, std::move(body)});
      }
      return body;
    };
    const auto is_term = [&](const Loop& loop) {
      return is_reduced(layout_.stage, loop.dimension);
    };

    const Place total{nest_.add_buffer({"total", Memory::registers, DType::f64}),
                      exprs_.integer(0)};
    const Expr term = translate(layout_.lowering, layout_.stage.body, at.axis_values());
    const Expr sum = exprs_.apply(Op::add, {nest_.load(total), exprs_.cast(term, DType::f64)});
    Block block{Assign{total.buffer, total.index, exprs_.zero(DType::f64), always()}};
    append(block,
           rolled(
               [&](const Loop& loop) {
                 return is_term(loop) && (loop.role == Role::serial || loop.role == Role::unroll);
               },
               counting(step, {Assign{total.buffer, total.index, sum, at.all_valid(is_term)}})));
    block.emplace_back(result_.deliver(output, exprs_.cast(nest_.load(total), DType::f32)));
    return rolled(is_upcast,
                  counting(half, counting(column, {Allocate{total.buffer, std::move(block)}})));
  }

  const MatrixLayout& layout_;
  const StageResult& result_;
  ExprPool& exprs_ = layout_.exprs;
  LoopNest& nest_ = layout_.lowering.nest;
};

}  // namespace

Block deliver_matrices(const MatrixLayout& layout, const StageResult& result) {
  return MatrixResult(layout, result).deliver();
}

}  // namespace kerntune
