#include "tuner/schedule/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "tuner/base/error.h"
#include "tuner/base/interval.h"
#include "tuner/base/lists.h"

namespace kerntune {
namespace {

constexpr size_t kMostLoops = 128;
constexpr int64_t kLargestSpan = int64_t{1} << 62;

std::string print_staging(const StageNames& names, const Staging& staging) {
  std::string text = "pack(" + names.operands[staging.operand];
  if (staging.along) text += ",along=" + print_dimension(names, *staging.along);
  if (staging.buffers > 1) text += ",buffers=" + std::to_string(staging.buffers);
  return text + (staging.swizzled ? ",swizzled)" : ")");
}

std::string print_stage(const Pipeline& pipeline, const Stage& stage, const StageNames& names,
                        const StageSchedule& schedule) {
  if (schedule.inlined) return names.label + (schedule.is_epilogue ? ": epilogue()" : ": inline");
  std::string text = names.label + ":";
  for (int level = 0; level <= std::ssize(schedule.loops); ++level) {
    for (const Staging& staging : schedule.stagings) {
      if (staging.level == level) text += " " + print_staging(names, staging);
    }
    if (level == std::ssize(schedule.loops)) break;
    const Loop& loop = schedule.loops[level];
    const int64_t rest = ceil_div(extent_of(pipeline, stage, loop.dimension), loop.stride);
    text += " " + print_dimension(names, loop.dimension);
    if (loop.stride > 1) text += "/" + std::to_string(loop.stride);
    if (loop.extent != rest) text += "%" + std::to_string(loop.extent);
    if (loop.role != Role::serial) text += ":" + std::string(name_of(loop.role));
  }
  if (schedule.prefetches) text += " prefetch()";
  return schedule.streams ? text + " stream()" : text;
}

std::string print_group(const Pipeline& pipeline, const std::vector<StageNames>& names,
                        const Group& group) {
  const int last = group.stages.back();
  std::string text = fmt::format(
      "fuse({}:",
      fmt::join(mapped(group.stages, [&](int index) { return names[index].label; }), ","));
  for (int axis = 0; axis < std::ssize(group.tile); ++axis) {
    if (group.tile[axis] == pipeline.length(pipeline.stages[last], axis)) continue;
    text += " " + names[last].axes[axis];
    if (group.tile[axis] > 1) text += "/" + std::to_string(group.tile[axis]);
  }
  if (group.block > 0) text += fmt::format(", online={}", group.block);
  if (group.parts > 1) text += fmt::format(", split={}", group.parts);
  return text + ")";
}

class Parser {
 public:
  Parser(const Pipeline& pipeline, const std::vector<StageNames>& names, std::string_view text)
      : pipeline_(pipeline), names_(names), text_(text) {}

  Schedule parse() {
    const Variant variant = parse_variant();
    if (variant.shares != pipeline_.variant.shares) {
      fail("share() needs a function such as exp that is called again with the same values");
    }
    if (variant.scan_radix != pipeline_.variant.scan_radix) {
      fail(
          "scan() needs a long reduction over a prefix, whose term does not depend on the "
          "position");
    }
    if (variant.scatters != pipeline_.variant.scatters)
      fail(
          "scatter() needs at least 32 rows r, and a term such as where(I[i] == r, X[i], 0) "
          "whose last value changes nothing: 0 for sum, 1 for prod, -inf for max, inf for min");
    if (variant.flattens != pipeline_.variant.flattens)
      fail(
          "flatten() needs a reduction whose term is another of its kind, one of them short; a "
          "float sum must also read a tensor of its own type");
    if (variant.transposes != pipeline_.variant.transposes)
      fail(
          "transpose() needs a sum of products over several axes, the longest of which is a "
          "multiple of 8, and is a dimension other than the last of a tensor that it reads often");
    if (variant.dot != pipeline_.variant.dot)
      fail("dot() needs a long sum of products of integers that its type can hold");
    if (variant.winograd != pipeline_.variant.winograd)
      fail("winograd() needs a 3x3 convolution in f32, of stride 1 and with 16 channels each way");
    Schedule schedule;
    while (accept_call("fuse")) schedule.groups.push_back(parse_group());
    std::ranges::sort(schedule.groups, {}, [](const Group& group) { return group.stages.back(); });
    if (sees_word_before('('))
      fail(
          "only share(), scan(), scatter(), flatten(), transpose(), dot(), winograd() and then "
          "fuse() come before the stages");
    for (size_t index = 0; index < names_.size(); ++index) {
      const std::string heading =
          fmt::format("{}'{}:'", index > 0 ? "';' and " : "", names_[index].label);
      if ((index > 0 && !accept(';')) || word() != names_[index].label || !accept(':')) {
        fail("expected " + heading);
      }
      schedule.stages.push_back(parse_stage(pipeline_.stages[index], names_[index]));
    }
    accept(';');
    if (!at_end()) fail("the kernel has no further stage");
    schedule.fuse(pipeline_);
    if (schedule.fault) {
      throw InputError(fmt::format("illegal schedule for kernel {}: in stage {}, {}",
                                   pipeline_.kernel.name, names_[schedule.fault->stage].label,
                                   schedule.fault->cause));
    }
    const Pipeline& pipeline = schedule.applied_to(pipeline_);
    for (size_t index = 0; index < names_.size(); ++index) {
      for (Loop& loop : schedule.stages[index].loops) {
        if (loop.extent > 0) continue;
        loop.extent =
            ceil_div(extent_of(pipeline, pipeline.stages[index], loop.dimension), loop.stride);
      }
      canonicalize(pipeline, pipeline.stages[index], schedule.stages[index]);
    }
    return schedule;
  }

  Variant parse_variant() {
    Variant variant;
    while (true) {
      if (accept_call("share")) {
        variant.shares = true;
      } else if (accept_call("scatter")) {
        variant.scatters = true;
      } else if (accept_call("flatten")) {
        variant.flattens = true;
      } else if (accept_call("transpose")) {
        variant.transposes = true;
      } else if (accept_call("winograd")) {
        const int64_t tile = number();
        if (tile != 2 && tile != 4) fail("expected a tile of 2 or 4");
        variant.winograd = static_cast<int>(tile);
      } else if (accept_call("dot")) {
        variant.dot = dtype_named(word());
        if (variant.dot != DType::u8 && variant.dot != DType::i8 && variant.dot != DType::i16)
          fail("expected u8, i8 or i16");
      } else if (accept_call("scan")) {
        const int64_t radix = number();
        if (radix < 2 || radix > kLargestScanRadix)
          fail(fmt::format("expected a radix from 2 to {}", kLargestScanRadix));
        variant.scan_radix = static_cast<int>(radix);
      } else {
        return variant;
      }
      expect(')');
      expect(';');
    }
  }

 private:
  Group parse_group() {
    Group group;
    do {
      const auto found = std::ranges::find(names_, word(), &StageNames::label);
      if (found == names_.end()) {
        fail(fmt::format("expected a stage: {}",
                         fmt::join(mapped(names_, &StageNames::label), ", ")));
      }
      const auto index = static_cast<int>(found - names_.begin());
      if (!group.stages.empty() && index <= group.stages.back()) {
        fail("a group names its stages once each, in the order that they run");
      }
      group.stages.push_back(index);
    } while (accept(','));
    expect(':');
    const Stage& last = pipeline_.stages[group.stages.back()];
    for (int axis = 0; axis < last.output_rank; ++axis)
      group.tile.push_back(pipeline_.length(last, axis));
    while (!sees(',') && !sees(')')) {
      if (sees_word_before('=')) fail("expected a comma before 'online' or 'split'");
      const int axis = one_of(names_[group.stages.back()].axes, "axis");
      if (axis >= last.output_rank)
        fail("a group's tiles are of output axes; online= cuts a reduction");
      group.tile[axis] = std::min(accept('/') ? number() : 1, pipeline_.length(last, axis));
    }
    while (accept(',')) {
      const std::string_view option = word();
      if (option != "online" && option != "split") fail("expected 'online' or 'split'");
      expect('=');
      (option == "online" ? group.block : group.parts) = number();
    }
    expect(')');
    expect(';');
    return group;
  }

  [[noreturn]] void fail(const std::string& cause) const {
    constexpr size_t kContext = 60;
    const size_t from = token_ - std::min(token_, kContext);
    throw InputError(fmt::format("schedule:1:{}: error: {}\n{}\n{:>{}}", token_ + 1, cause,
                                 text_.substr(from, 2 * kContext), '^', token_ - from + 1));
  }

  bool at_end() {
    while (next_ < text_.size() && std::isspace(static_cast<unsigned char>(text_[next_])) != 0) {
      ++next_;
    }
    token_ = next_;
    return next_ == text_.size();
  }
  bool sees(char symbol) { return !at_end() && text_[next_] == symbol; }
  bool accept(char symbol) {
    if (!sees(symbol)) return false;
    ++next_;
    return true;
  }
  void expect(char symbol) {
    if (!accept(symbol)) fail(fmt::format("expected '{}'", symbol));
  }

  std::string_view word() {
    at_end();
    while (next_ < text_.size() && (std::isalnum(static_cast<unsigned char>(text_[next_])) != 0 ||
                                    text_[next_] == '_' || text_[next_] == '.')) {
      ++next_;
    }
    return text_.substr(token_, next_ - token_);
  }

  int64_t number() {
    const std::string_view digits = word();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error != std::errc() || end != digits.end() || value < 1 || value > kLargestSpan) {
      fail("expected a whole number from 1 to 2^62");
    }
    return value;
  }

  int one_of(const std::vector<std::string>& choices, std::string_view what) {
    const auto found = std::ranges::find(choices, word());
    if (found != choices.end()) return static_cast<int>(found - choices.begin());
    if (choices.empty()) fail(fmt::format("this stage has no {}", what));
    fail(fmt::format("expected an {} of this stage: {}", what, fmt::join(choices, ", ")));
  }

  bool sees_word_before(char symbol) {
    const size_t start = next_;
    const bool found = !word().empty() && text_.substr(next_).starts_with(symbol);
    next_ = start;
    return found;
  }

  // Words such as `pack` and `inline` are not reserved, so an axis may have such a name.
  bool accept_call(std::string_view name) {
    const size_t start = next_;
    if (word() == name && text_.substr(next_).starts_with('(')) return accept('(');
    next_ = start;
    return false;
  }
  bool accept_inline() {
    const size_t start = next_;
    if (word() == "inline" && (at_end() || sees(';'))) return true;
    next_ = start;
    return false;
  }

  Dimension parse_dimension(const Stage& stage, const StageNames& names) {
    const bool fused = accept('(');
    const int first = one_of(names.axes, "axis");
    Dimension dimension{first, first};
    while (fused && accept(',')) {
      const int next = one_of(names.axes, "axis");
      if (next != ++dimension.last) fail("only neighbouring axes fuse, in their written order");
      if (next == stage.output_rank) fail("an output axis cannot fuse with a reduction axis");
    }
    if (fused) expect(')');
    return dimension;
  }

  Role parse_role() {
    const auto* name = std::ranges::find(kRoleNames, word());
    if (name == kRoleNames.end()) {
      fail(fmt::format("expected a role: {}", fmt::join(kRoleNames, ", ")));
    }
    return static_cast<Role>(name - kRoleNames.begin());
  }

  Loop parse_loop(const Stage& stage, const StageNames& names) {
    Loop loop{parse_dimension(stage, names)};
    if (accept('/')) loop.stride = number();
    // What is left of the dimension depends on the stage's region, so it is filled in later.
    loop.extent = accept('%') ? number() : 0;
    if (loop.extent > kLargestSpan / loop.stride) fail("this digit reaches past 2^62");
    if (accept(':')) loop.role = parse_role();
    return loop;
  }

  Staging parse_staging(const Stage& stage, const StageNames& names, int level) {
    Staging staging{level, one_of(names.operands, "operand")};
    while (accept(',')) {
      const std::string_view option = word();
      if (option == "swizzled") {
        staging.swizzled = true;
        continue;
      }
      if (option != "along" && option != "buffers")
        fail("expected 'along', 'buffers' or 'swizzled'");
      expect('=');
      if (option == "along") {
        staging.along = parse_dimension(stage, names);
      } else {
        const int64_t buffers = number();
        if (buffers > kMostBuffers) fail(fmt::format("expected 1 to {} buffers", kMostBuffers));
        staging.buffers = static_cast<int>(buffers);
      }
    }
    expect(')');
    return staging;
  }

  StageSchedule parse_stage(const Stage& stage, const StageNames& names) {
    StageSchedule schedule;
    if (accept_call("epilogue")) {
      expect(')');
      return {.inlined = true, .is_epilogue = true};
    }
    schedule.inlined = accept_inline();
    while (!at_end() && !sees(';')) {
      if (schedule.loops.size() + schedule.stagings.size() == kMostLoops) {
        fail(fmt::format("a stage may have at most {} loops", kMostLoops));
      }
      if (accept_call("stream")) {
        expect(')');
        schedule.streams = true;
      } else if (accept_call("prefetch")) {
        expect(')');
        schedule.prefetches = true;
      } else if (accept_call("pack")) {
        schedule.stagings.push_back(
            parse_staging(stage, names, static_cast<int>(schedule.loops.size())));
      } else {
        schedule.loops.push_back(parse_loop(stage, names));
      }
    }
    return schedule;
  }

  const Pipeline& pipeline_;
  const std::vector<StageNames>& names_;
  std::string_view text_;
  size_t token_ = 0;  // Where the last token that was looked at starts.
  size_t next_ = 0;
};

}  // namespace

std::string print_dimension(const StageNames& names, Dimension dimension) {
  // A bare `inline` would read as the keyword.
  if (dimension.first == dimension.last && names.axes[dimension.first] != "inline") {
    return names.axes[dimension.first];
  }
  const auto axes = names.axes.begin();
  return fmt::format("({})", fmt::join(axes + dimension.first, axes + dimension.last + 1, ","));
}

Variant variant_in(std::string_view text) { return Parser({}, {}, text).parse_variant(); }

std::string print_schedule(const Pipeline& original, const std::vector<StageNames>& names,
                           const Schedule& schedule) {
  const Pipeline& pipeline = schedule.applied_to(original);
  std::string text = original.variant.shares ? "share(); " : "";
  if (original.variant.scan_radix > 0)
    text += fmt::format("scan({}); ", original.variant.scan_radix);
  if (original.variant.scatters) text += "scatter(); ";
  if (original.variant.flattens) text += "flatten(); ";
  if (original.variant.transposes) text += "transpose(); ";
  if (original.variant.dot) text += fmt::format("dot({}); ", name_of(*original.variant.dot));
  if (original.variant.winograd > 0)
    text += fmt::format("winograd({}); ", original.variant.winograd);
  for (const Group& group : schedule.groups) text += print_group(original, names, group) + "; ";
  for (size_t index = 0; index < names.size(); ++index) {
    if (index > 0) text += "; ";
    text += print_stage(pipeline, pipeline.stages[index], names[index], schedule.stages[index]);
  }
  return text;
}

Schedule parse_schedule(const Pipeline& pipeline, const std::vector<StageNames>& names,
                        std::string_view text) {
  return Parser(pipeline, names, text).parse();
}

}  // namespace kerntune
