// Lavin and Gray's form of Winograd's F(m x m, 3 x 3): a tile of outputs is A'[(G w G') * (B' x
// B)]A.
#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "tuner/base/interval.h"
#include "tuner/base/lists.h"
#include "tuner/pipeline/affine.h"
#include "tuner/pipeline/rewrites.h"

namespace kerntune {
namespace {

constexpr int kTaps = 3;
// With fewer channels on either side, the transforms cost what the products save.
constexpr double kFewestChannels = 16;

using Matrix = std::vector<std::vector<double>>;
using AxisList = std::vector<AxisId>;

struct Algorithm {
  Matrix input;
  Matrix filter;
  Matrix output;
};

// For the points 0, 1, -1 and infinity, and for those with 2 and -2.
Algorithm algorithm_for(int tile) {
  if (tile == 2) {
    return {{{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}},
            {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
            {{1, 1, 1, 0}, {0, 1, -1, -1}}};
  }
  return {{{4, 0, -5, 0, 1, 0},
           {0, -4, -4, 1, 1, 0},
           {0, 4, -4, -1, 1, 0},
           {0, -2, -1, 2, 1, 0},
           {0, 2, -1, -2, 1, 0},
           {0, 4, 0, -5, 0, 1}},
          {{1. / 4, 0, 0},
           {-1. / 6, -1. / 6, -1. / 6},
           {-1. / 6, 1. / 6, -1. / 6},
           {1. / 24, 1. / 12, 1. / 6},
           {1. / 24, -1. / 12, 1. / 6},
           {0, 0, 1}},
          {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}}};
}

// The image depends on `position` and `tap` only through their sum, or their difference.
struct Slide {
  AxisId position;
  AxisId tap;
  bool is_flipped;
};

bool slides(const Pipeline& pipeline, NodeId id, Slide slide, std::set<NodeId>& seen) {
  if (!seen.insert(id).second) return true;
  if (std::optional<Affine> form = affine_of(pipeline, id))
    return form->slopes[slide.position] == (slide.is_flipped ? -1 : 1) * form->slopes[slide.tap];
  const Node& node = pipeline.kernel.nodes[id];
  return !is_reduction(node.op) && std::ranges::all_of(node.operands, [&](NodeId operand) {
    return slides(pipeline, operand, slide, seen);
  });
}

struct Convolution {
  NodeId image;
  NodeId filter;
  std::vector<Slide> slides{};
  AxisList batch{};     // The other output axes that the image has.
  AxisList channels{};  // The other reduction axes.
  AxisList filters{};   // The output axes that only the filter has.
};

std::optional<Convolution> convolution_of(const Pipeline& pipeline, NodeId reduction, int side) {
  const Kernel& kernel = pipeline.kernel;
  const Node& sum = kernel.nodes[reduction];
  const Node& term = kernel.nodes[sum.operands[0]];
  Convolution found{term.operands[side], term.operands[1 - side], {}, {}, sum.axes};
  for (const AxisId axis : pipeline.free_axes[reduction]) {
    const auto slide_of = [&]() -> std::optional<Slide> {
      for (const AxisId tap : found.channels) {
        for (const bool is_flipped : {false, true}) {
          std::set<NodeId> seen;
          if (kernel.axes[tap].extent == kTaps && !pipeline.has_run_time_length(tap) &&
              slides(pipeline, found.image, {axis, tap, is_flipped}, seen))
            return Slide{axis, tap, is_flipped};
        }
      }
      return std::nullopt;
    };
    const bool may_slide = found.slides.size() < 2 && !pipeline.depends(found.filter, axis) &&
                           !pipeline.has_run_time_length(axis);
    if (const std::optional<Slide> slide = may_slide ? slide_of() : std::nullopt) {
      found.slides.push_back(*slide);
      std::erase(found.channels, slide->tap);
    } else {
      (pipeline.depends(found.image, axis) ? found.batch : found.filters).push_back(axis);
    }
  }
  if (found.slides.size() < 2 || kernel.points(found.channels) < kFewestChannels ||
      kernel.points(found.filters) < kFewestChannels ||
      !pipeline.reductions_under(found.filter).empty()) {
    return std::nullopt;
  }
  return found;
}

std::optional<Convolution> convolution_of(const Pipeline& pipeline, NodeId reduction) {
  const Node& sum = pipeline.kernel.nodes[reduction];
  if (sum.op != Op::sum || sum.type != DType::f32 ||
      pipeline.kernel.nodes[sum.operands[0]].op != Op::mul) {
    return std::nullopt;
  }
  std::optional<Convolution> found = convolution_of(pipeline, reduction, 0);
  return found ? found : convolution_of(pipeline, reduction, 1);
}

class WinogradBuilder {
 public:
  WinogradBuilder(PipelineEditor& editor, Convolution convolution, int tile,
                  const std::string& name)
      : editor_(editor), is_(std::move(convolution)), tile_(tile), name_(name) {}

  Winograd run() && {
    std::ranges::copy_if(is_.batch, std::back_inserter(groups_),
                         [&](AxisId axis) { return editor_.pipeline().depends(is_.filter, axis); });
    const Stored filters = transform_filters();
    const Stored images = transform_images(padded_image());
    const Stored outputs = transform_outputs(multiply(images, filters));
    Positions written;
    for (const AxisId axis : joined({is_.batch, positions_, is_.filters}))
      written[axis] = editor_.axis(axis);
    return {std::move(steps_), outputs.at(editor_, written)};
  }

 private:
  // From the formula's axes, and those of the tiles, to what stands for them in one stage.
  using Positions = std::map<AxisId, NodeId>;

  struct Stored {
    TensorId tensor;
    AxisList dimensions;

    NodeId at(PipelineEditor& editor, const Positions& positions) const {
      return editor.load(tensor,
                         mapped(dimensions, [&](AxisId axis) { return positions.at(axis); }));
    }
  };

  // A stage has axes of its own.
  struct Frame {
    AxisList like;
    AxisList own{};
    Positions positions{};
  };

  static AxisList joined(std::initializer_list<AxisList> lists) {
    AxisList all;
    for (const AxisList& list : lists) all.insert(all.end(), list.begin(), list.end());
    return all;
  }
  int64_t extent(AxisId axis) const { return editor_.kernel().axes[axis].extent; }
  AxisList axes_for(const char* suffix, const std::function<int64_t(int64_t)>& extent_for) {
    return mapped(positions_, [&](AxisId axis) {
      return editor_.add_axis(
          {editor_.kernel().axes[axis].name + suffix, extent_for(extent(axis))});
    });
  }

  Frame frame_like(AxisList like) {
    Frame frame{std::move(like)};
    for (const AxisId axis : frame.like) {
      frame.own.push_back(editor_.add_axis(Axis(editor_.kernel().axes[axis])));
      frame.positions[axis] = editor_.axis(frame.own.back());
    }
    return frame;
  }

  Stored store(const Frame& frame, const AxisList& dimensions, NodeId value,
               const AxisList& unrolled = {}) {
    const TensorId tensor = editor_.add_tmp(name_, DType::f32, dimensions);
    steps_.push_back({{tensor, frame.own, value}, mapped(unrolled, [&](AxisId axis) {
                        return static_cast<int>(std::ranges::find(frame.like, axis) -
                                                frame.like.begin());
                      })});
    return {tensor, dimensions};
  }

  // Even and odd columns are summed apart, since rows for opposite points then share both sums.
  NodeId combined(const std::vector<double>& row, const std::vector<NodeId>& values) {
    const auto add = [&](NodeId total, double sign, NodeId term) {
      if (total < 0) return sign < 0 ? editor_.apply(Op::neg, {term}) : term;
      return editor_.apply(sign < 0 ? Op::sub : Op::add, {total, term});
    };
    NodeId total = -1;
    for (const size_t parity : {0, 1}) {
      NodeId part = -1;
      double sign = 0;
      for (size_t column = parity; column < row.size(); column += 2) {
        if (row[column] == 0) continue;
        if (sign == 0) sign = row[column];
        const auto size = static_cast<float>(std::abs(row[column]));
        const NodeId factor = editor_.real(size, DType::f32);
        part = add(part, sign * row[column],
                   size == 1 ? values[column] : editor_.apply(Op::mul, {values[column], factor}));
      }
      if (part >= 0) total = add(total, sign, part);
    }
    return total;
  }

  // Once the row's axis is unrolled, the choice folds away.
  NodeId product(const Matrix& matrix, NodeId row, const std::function<NodeId(int)>& element) {
    std::vector<NodeId> values(matrix[0].size());
    for (size_t column = 0; column < values.size(); ++column)
      values[column] = element(static_cast<int>(column));
    NodeId chosen = combined(matrix[0], values);
    for (int64_t index = 1; index < std::ssize(matrix); ++index) {
      chosen = editor_.apply(Op::where, {editor_.apply(Op::eq, {row, editor_.integer(index)}),
                                         combined(matrix[index], values), chosen});
    }
    return chosen;
  }

  // The element at `rows` of matrix * square * matrix'. `set` moves the positions to an index.
  NodeId sandwich(const Matrix& matrix, const AxisList& rows, Positions positions,
                  const std::function<void(Positions&, size_t side, int index)>& set,
                  const std::function<NodeId(const Positions&)>& element) {
    return product(matrix, positions.at(rows[0]), [&](int first) {
      set(positions, 0, first);
      return product(matrix, positions.at(rows[1]), [&](int second) {
        set(positions, 1, second);
        return element(positions);
      });
    });
  }

  Stored transform_filters() {
    const Frame frame = frame_like(joined({points_, groups_, is_.filters, is_.channels}));
    const auto set = [&](Positions& positions, size_t side, int index) {
      const Slide& slide = is_.slides[side];
      positions[slide.tap] = editor_.integer(slide.is_flipped ? kTaps - 1 - index : index);
    };
    const auto element = [&](const Positions& at) { return editor_.at(is_.filter, at); };
    return store(frame, frame.like,
                 sandwich(algorithm_.filter, points_, frame.positions, set, element), points_);
  }

  // With its channels last, and zeros up to whole tiles.
  Stored padded_image() {
    Frame frame = frame_like(joined({is_.batch, padded_, is_.channels}));
    NodeId inside = -1;
    for (const size_t side : {0, 1}) {
      const Slide& slide = is_.slides[side];
      NodeId index = frame.positions.at(padded_[side]);
      if (extent(slide.position) % tile_ != 0) {
        const NodeId last = editor_.integer(extent(slide.position) + kTaps - 2);
        const NodeId test = editor_.apply(Op::le, {index, last});
        inside = inside < 0 ? test : editor_.apply(Op::logical_and, {inside, test});
        index = editor_.apply(Op::minimum, {index, last});
      }
      frame.positions[slide.position] = index;
      frame.positions[slide.tap] = editor_.integer(slide.is_flipped ? kTaps - 1 : 0);
    }
    NodeId value = editor_.at(is_.image, frame.positions);
    if (inside >= 0) value = editor_.apply(Op::where, {inside, value, editor_.real(0, DType::f32)});
    return store(frame, frame.like, value);
  }

  Stored transform_images(const Stored& image) {
    const Frame frame = frame_like(joined({is_.batch, tiles_, points_, is_.channels}));
    const auto set = [&](Positions& positions, size_t side, int index) {
      positions[padded_[side]] =
          editor_.digits(positions.at(tiles_[side]), tile_, editor_.integer(index));
    };
    const auto element = [&](const Positions& at) { return image.at(editor_, at); };
    return store(frame, frame.like,
                 sandwich(algorithm_.input, points_, frame.positions, set, element), points_);
  }

  Stored multiply(const Stored& images, const Stored& filters) {
    Frame frame = frame_like(joined({is_.batch, tiles_, points_, is_.filters}));
    Frame terms = frame_like(is_.channels);
    frame.positions.merge(terms.positions);
    const NodeId term = editor_.apply(
        Op::mul, {images.at(editor_, frame.positions), filters.at(editor_, frame.positions)});
    return store(frame, frame.like,
                 editor_.add({.op = Op::sum, .operands = {term}, .axes = terms.own}));
  }

  Stored transform_outputs(const Stored& products) {
    const AxisList places = axes_for("_in", [&](int64_t) { return tile_; });
    const Frame frame =
        frame_like(joined({is_.batch, {tiles_[0], places[0], tiles_[1], places[1]}, is_.filters}));
    const auto set = [&](Positions& positions, size_t side, int index) {
      positions[points_[side]] = editor_.integer(index);
    };
    const auto element = [&](const Positions& at) { return products.at(editor_, at); };
    const AxisList whole = axes_for("", [&](int64_t length) { return round_up(length, tile_); });
    const Stored stored =
        store(frame, joined({is_.batch, whole, is_.filters}),
              sandwich(algorithm_.output, places, frame.positions, set, element), places);
    return {stored.tensor, joined({is_.batch, positions_, is_.filters})};
  }

  PipelineEditor& editor_;
  Convolution is_;
  int tile_;
  const std::string& name_;
  Algorithm algorithm_ = algorithm_for(tile_);
  AxisList groups_;  // The part of the batch that the filter has too.
  // One of each for the two directions.
  AxisList positions_ = mapped(is_.slides, &Slide::position);
  AxisList tiles_ = axes_for("_tile", [this](int64_t length) { return ceil_div(length, tile_); });
  AxisList points_ = axes_for("_point", [this](int64_t) { return tile_ + kTaps - 1; });
  AxisList padded_ =
      axes_for("_pad", [this](int64_t length) { return round_up(length, tile_) + kTaps - 1; });
  std::vector<Winograd::Step> steps_;
};

}  // namespace

std::optional<Winograd> as_winograd(PipelineEditor& editor, NodeId reduction, int tile,
                                    const std::string& name) {
  std::optional<Convolution> convolution = convolution_of(editor.pipeline(), reduction);
  if (!convolution) return std::nullopt;
  return WinogradBuilder(editor, std::move(*convolution), tile, name).run();
}

}  // namespace kerntune
