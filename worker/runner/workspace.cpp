#include "worker/runner/workspace.h"

#include <algorithm>
#include <utility>

#include "worker/runner/watchdog.h"

namespace kerntune::runner {

Workspace::Workspace(Load load)
    : arguments_(std::move(load.arguments)),
      signature_(std::move(load.signature)),
      untimed_data_(arguments_.size(), DataSet::exact) {
  for (const Argument& argument : arguments_) {
    files_.emplace_back(argument.file, argument.bytes);
    is_restored_.push_back(argument.role == TensorRole::inout && argument.file < 0);
  }
}

bool Workspace::has_inout() const { return std::ranges::count(is_restored_, true) > 0; }

void Workspace::select(int program, DataSet set, Limits limits) {
  program_ = program;
  set_ = set;
  arrange();
  for (int i = 0; i < std::ssize(arguments_); ++i) {
    if (arguments_[i].role != TensorRole::in || buffer_index(i) != 0) continue;
    if (std::exchange(untimed_data_[i], set) != set) assign(i);
  }
  prepare(limits);
}

size_t Workspace::buffer_index(int argument) const {
  const Argument& declared = arguments_[argument];
  return declared.role == TensorRole::in && declared.source_for(set_) == DataSet::random ? 1 : 0;
}

void Workspace::poison(bool second) {
  for (int i = 0; i < std::ssize(arguments_); ++i) {
    // Source may use an output that nothing is compared with as a counter or an index.
    const bool is_spared = arguments_[i].file >= 0 && !arguments_[i].is_compared;
    if (arguments_[i].role != TensorRole::out || is_spared) continue;
    fill(i, second ? kSecondPoison : poison_of(arguments_[i].type));
  }
  // NaN for one data set, and huge numbers for the other, since a comparison can swallow a NaN.
  const bool nan = set_ == DataSet::exact && !second;
  fill(kScratch, nan ? poison_of(DType::f32) : std::byte{0x5a});
}

void Workspace::restore() {
  for (int i = 0; i < std::ssize(arguments_); ++i) {
    if (is_restored_[i]) assign(i);
  }
}

void Workspace::verify() {
  if (const auto trespass = find_damage()) give_up(trespass->kind, trespass->buffer);
}

}  // namespace kerntune::runner
