#include "worker/runner/workspace.h"

#include <algorithm>
#include <utility>

#include "worker/runner/watchdog.h"

namespace kerntune::runner {

bool Workspace::has_inout() const {
  return std::ranges::count(arguments_, TensorRole::inout, &Argument::role) > 0;
}

void Workspace::select(int program, DataSet set, Limits limits) {
  program_ = program;
  set_ = set;
  arrange();
  for (int i = 0; i < std::ssize(arguments_); ++i) {
    if (arguments_[i].role != TensorRole::in || buffer_index(i) != 0) continue;
    if (std::exchange(untimed_data_[i], set) != set) assign(i, arguments_[i].data_for(set));
  }
  prepare(limits);
}

size_t Workspace::buffer_index(int argument) const {
  const Argument& declared = arguments_[argument];
  return declared.role == TensorRole::in && declared.source_for(set_) == DataSet::random ? 1 : 0;
}

void Workspace::poison(bool second) {
  for (int i = 0; i < std::ssize(arguments_); ++i) {
    if (arguments_[i].role != TensorRole::out) continue;
    fill(i, second ? kSecondPoison : poison_of(arguments_[i].type));
  }
  // NaN for one data set, and huge numbers for the other, since a comparison can swallow a NaN.
  const bool nan = set_ == DataSet::exact && !second;
  fill(kScratch, nan ? poison_of(DType::f32) : std::byte{0x5a});
}

void Workspace::restore() {
  for (int i = 0; i < std::ssize(arguments_); ++i) {
    if (arguments_[i].role != TensorRole::inout) continue;
    assign(i, arguments_[i].data_for(set_));
  }
}

void Workspace::verify() {
  if (const auto trespass = find_damage()) give_up(trespass->kind, trespass->buffer);
}

}  // namespace kerntune::runner
