#include "worker/runner/examination.h"

#include <algorithm>

#include "worker/check/answers.h"

namespace kerntune::runner {
namespace {

void count_unwritten(Workspace& workspace, int argument, Examined& examined) {
  const Argument& declared = workspace.arguments()[argument];
  const std::span<const std::byte> output = workspace.bytes(argument);
  const int size = declared.element.bytes;
  const std::byte poison = poison_of(declared.type);
  for (size_t at = 0; at < output.size(); at += size) {
    if (output[at] != poison || std::ranges::count(output.subspan(at, size), poison) < size)
      continue;
    if (examined.unwritten++ > 0) continue;
    examined.buffer = argument;
    examined.offset = static_cast<int64_t>(at) / size;
  }
}

}  // namespace

void Examiner::compare(Workspace& workspace, int argument, bool keeps, Examined& examined) {
  const Argument& declared = workspace.arguments()[argument];
  const std::span<const std::byte> before = workspace.contents(argument);
  const std::span<const std::byte> output = workspace.bytes(argument);
  const bool has_changed = std::memcmp(output.data(), before.data(), before.size()) != 0;
  if (has_changed) workspace.note_change(argument);
  if (!declared.is_compared || examined.buffer >= 0) return;
  Expected& expected = expected_[argument];
  if (keeps && declared.answer < 0) {
    expected.kept.assign(output.begin(), output.end());
    expected.typical = typical_size(declared.element, output);
    examined.has_substance |= has_changed && expected.typical > 0;
    return;
  }
  const std::optional<Mismatch> found = find_mismatch(declared.element, output, expected.bytes(),
                                                      declared.tolerance, expected.typical);
  if (!found) return;
  const int size = declared.element.bytes;
  const bool is_untouched = std::ranges::equal(output.subspan(found->offset * size, size),
                                               before.subspan(found->offset * size, size));
  examined = {examined.seconds, argument, found->offset, found->description,
              declared.role == TensorRole::out && is_untouched ? 1 : 0};
}

Examined Examiner::examine(Workspace& workspace, const Examine& request) {
  const std::vector<Argument>& arguments = workspace.arguments();
  for (const Argument& argument : std::span(arguments).subspan(expected_.size())) {
    expected_.push_back({MappedFile(argument.answer, argument.bytes)});
  }
  const bool poisons = request.mode == Examine::Mode::poison;
  workspace.select(request.program, DataSet::random, request.limits);
  for (int i = 0; i < std::ssize(arguments); ++i) {
    if (arguments[i].role != TensorRole::in) workspace.assign(i);
  }
  if (poisons) workspace.poison(/*second=*/false);
  Examined examined{workspace.run(request.limits)};
  workspace.verify();
  for (int i = 0; i < std::ssize(arguments); ++i) {
    const Argument& argument = arguments[i];
    if (poisons && argument.role == TensorRole::out && argument.is_compared) {
      count_unwritten(workspace, i, examined);
    } else if (!poisons && argument.role != TensorRole::in) {
      compare(workspace, i, request.mode == Examine::Mode::keep, examined);
    }
  }
  return examined;
}

}  // namespace kerntune::runner
