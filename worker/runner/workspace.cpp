#include "worker/runner/workspace.h"

#include <algorithm>
#include <cstring>

namespace kerntune::runner {
namespace {

void place(GuardedBuffer& buffer, const Argument& argument, DataSet set) {
  buffer.place(argument.bytes, bytes_of(argument.type),
               set == DataSet::exact ? Placement::misaligned : Placement::at_start);
}

void fill(std::span<std::byte> bytes, std::byte value) {
  std::memset(bytes.data(), static_cast<int>(value), bytes.size());
}

}  // namespace

Workspace::Workspace(std::vector<Argument> arguments)
    : arguments_(std::move(arguments)),
      scratch_(std::make_unique<GuardedBuffer>(0)),
      pointers_(arguments_.size()) {
  for (const Argument& argument : arguments_) {
    auto& buffers = buffers_.emplace_back();
    if (argument.role != TensorRole::in) {
      place(*buffers.emplace_back(std::make_unique<GuardedBuffer>(argument.bytes)), argument, set_);
      continue;
    }
    for (const DataSet set : kDataSets) {
      GuardedBuffer& input = *buffers.emplace_back(std::make_unique<GuardedBuffer>(argument.bytes));
      place(input, argument, set);
      argument.data[static_cast<size_t>(set)].fill(input.data().data());
      input.seal();
    }
  }
}

bool Workspace::has_inout() const {
  return std::ranges::count(arguments_, TensorRole::inout, &Argument::role) > 0;
}

GuardedBuffer& Workspace::buffer(int argument) const {
  const bool input = arguments_[argument].role == TensorRole::in;
  return *buffers_[argument][input ? static_cast<size_t>(set_) : 0];
}

void Workspace::arrange(DataSet set, int64_t scratch_bytes) {
  set_ = set;
  for (int i = 0; i < std::ssize(arguments_); ++i) {
    if (arguments_[i].role != TensorRole::in) place(buffer(i), arguments_[i], set);
    pointers_[i] = bytes(i).data();
  }
  if (scratch_bytes > scratch_->capacity()) {
    scratch_ = std::make_unique<GuardedBuffer>(scratch_bytes);
  }
  scratch_->place(scratch_bytes, 1,
                  set == DataSet::exact ? Placement::at_end : Placement::at_start);
}

void Workspace::poison(bool second) {
  for (int i = 0; i < std::ssize(arguments_); ++i) {
    if (arguments_[i].role != TensorRole::out) continue;
    fill(bytes(i), second ? kSecondPoison : poison_of(arguments_[i].type));
  }
  // NaN for one data set, and huge numbers for the other, since a comparison can swallow a NaN.
  const bool nan = set_ == DataSet::exact && !second;
  fill(scratch(), nan ? poison_of(DType::f32) : std::byte{0x5a});
}

void Workspace::restore() {
  for (int i = 0; i < std::ssize(arguments_); ++i) {
    if (arguments_[i].role != TensorRole::inout) continue;
    arguments_[i].data[static_cast<size_t>(set_)].fill(bytes(i).data());
  }
}

std::optional<Trespass> Workspace::damaged_canary() const {
  for (int i = 0; i < std::ssize(arguments_); ++i) {
    if (arguments_[i].role != TensorRole::in && !buffer(i).canaries_intact()) {
      return Trespass{Kind::stray_write, i};
    }
  }
  if (!scratch_->canaries_intact()) return Trespass{Kind::stray_write, kScratch};
  return std::nullopt;
}

std::optional<Trespass> Workspace::explain_fault(const void* address) const {
  for (int i = 0; i < std::ssize(arguments_); ++i) {
    if (!buffer(i).is_near(address)) continue;
    const auto* place = static_cast<const std::byte*>(address);
    const bool inside = place >= bytes(i).data() && place < bytes(i).data() + bytes(i).size();
    return Trespass{inside ? Kind::input_write : Kind::stray_access, i};
  }
  if (scratch_->is_near(address)) return Trespass{Kind::stray_access, kScratch};
  return std::nullopt;
}

}  // namespace kerntune::runner
