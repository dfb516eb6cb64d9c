// A scatter on a CPU. Each task owns a range of rows, reads every index, and adds the terms that
// fall in its range. So nothing is atomic, and the order of a row's terms is fixed.
#include <algorithm>

#include "tuner/lower/cursor.h"
#include "tuner/lower/passes.h"

namespace kerntune {
namespace {

// A team pays once it has this many elements to write.
constexpr double kElementsWorthThreads = 1 << 16;

class ScatterBuilder {
 public:
  ScatterBuilder(const Lowering& lowering, const Scatter& scatter, TensorId target)
      : lowering_(lowering),
        scatter_(scatter),
        stage_{.target = target,
               .axes = scatter.outputs,
               .output_rank = static_cast<int>(scatter.outputs.size())} {
    stage_.axes.insert(stage_.axes.end(), scatter.reduced.begin(), scatter.reduced.end());
  }

  Launch build() && {
    const double terms = pipeline_.kernel.points(stage_.axes) / static_cast<double>(extent(row_));
    const double elements = std::max<double>(target_.elements(), is_vectorised() ? terms : 0);
    const int threads = elements < kElementsWorthThreads ? 1 : lowering_.target.threads;
    rows_ = round_up(ceil_div(extent(row_), threads), lanes_);
    Cursor task(lowering_, stage_);
    if (rows_ < extent(row_))
      task.enter({{row_, row_}, rows_, ceil_div(extent(row_), rows_), Role::thread});
    Block body = clear(task);
    append(body, add_terms(task));
    return task.launch(depth_of(task), std::move(body));
  }

 private:
  static int depth_of(const Cursor& cursor) { return static_cast<int>(cursor.entered().size()); }
  int64_t extent(int position) const { return pipeline_.extent(stage_, position); }
  bool moves_index(int position) const {
    return pipeline_.depends(scatter_.index, stage_.axes[position]);
  }
  bool is_vectorised() const { return last_ != row_ && !moves_index(last_); }

  void enter(Cursor& cursor, int position, bool as_vectors) const {
    const int64_t count = position == row_ ? rows_ : extent(position);
    const int64_t lanes = as_vectors && count > 1 ? lanes_ : 1;
    if (count > lanes) cursor.enter({{position, position}, lanes, ceil_div(count, lanes)});
    if (lanes > 1) cursor.enter({{position, position}, 1, lanes, Role::vector});
  }

  Expr element_at(const AxisValues& axes) const {
    return lowering_.offset_of(
        stage_.target, mapped(scatter_.outputs, [&](AxisId id) { return axes.at(id).value; }));
  }

  Block clear(Cursor cursor) const {
    const int first = depth_of(cursor);
    for (int position = 0; position <= last_; ++position)
      enter(cursor, position, position == last_);
    return cursor.wrap(
        first, depth_of(cursor),
        {Assign{buffer_, element_at(cursor.axis_values()),
                identity_of(exprs_, scatter_.op, target_.type), cursor.output_is_valid()}});
  }

  Block add_terms(Cursor cursor) const {
    const int first = depth_of(cursor);
    for (int position = 0; position < row_; ++position) enter(cursor, position, false);
    for (int position = last_ + 1; position < stage_.rank(); ++position)
      enter(cursor, position, false);
    for (int position = row_ + 1; position <= last_; ++position) {
      if (moves_index(position)) enter(cursor, position, false);
    }
    const int tested = depth_of(cursor);
    const Expr index = translate(lowering_, scatter_.index, cursor.axis_values());
    const Expr row = exprs_.clamp(index, {0, extent(row_) - 1});
    const Expr start = cursor.position({row_, row_});
    const Expr exists = exprs_.both(exprs_.apply(Op::eq, {row, index}),
                                    exprs_.less(row, lowering_.length_of(scatter_.row)));
    const Expr is_own =
        exprs_.both(exists, exprs_.both(exprs_.apply(Op::le, {start, row}),
                                        exprs_.less(row, exprs_.offset(start, rows_))));
    for (int position = row_ + 1; position <= last_; ++position) {
      if (!moves_index(position)) enter(cursor, position, position == last_);
    }
    AxisValues axes = cursor.axis_values();
    axes.at(scatter_.row) = {row, exprs_.boolean(true)};
    const Expr element = element_at(axes);
    const Expr valid = cursor.output_is_valid();
    const Expr total =
        exprs_.accumulate(combiner_of(scatter_.op), lowering_.nest.load(buffer_, element, valid),
                          translate(lowering_, scatter_.term, axes));
    Block update = cursor.wrap(tested, depth_of(cursor), {Assign{buffer_, element, total, valid}});
    return cursor.wrap(first, tested, make_branch(exprs_, {is_own, std::move(update), {}}));
  }

  const Lowering& lowering_;
  const Pipeline& pipeline_ = lowering_.pipeline;
  ExprPool& exprs_ = lowering_.nest.exprs;
  const Scatter& scatter_;
  Stage stage_;  // With all the axes as loops.
  const Tensor& target_ = pipeline_.kernel.tensors[stage_.target];
  BufferId buffer_ = lowering_.tensor_buffers[stage_.target];
  int64_t lanes_ =
      std::min(kMostLanes, lowering_.target.limits.vector_bytes / bytes_of(target_.type));
  // Positions among the axes.
  int row_ = static_cast<int>(std::ranges::find(stage_.axes, scatter_.row) - stage_.axes.begin());
  int last_ = stage_.output_rank - 1;
  int64_t rows_ = 0;  // Of one task.
};

}  // namespace

Launch build_scatter(const Lowering& lowering, const Scatter& scatter, TensorId target) {
  return ScatterBuilder(lowering, scatter, target).build();
}

}  // namespace kerntune
