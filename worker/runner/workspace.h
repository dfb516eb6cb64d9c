#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "worker/device/runner_protocol.h"
#include "worker/runner/guarded_buffer.h"

namespace kerntune::runner {

// A buffer that was misused, and how.
struct Trespass {
  Kind kind;
  int buffer;  // An argument's position, or kScratch.
};

// The buffers that one kernel's candidates run on.
class Workspace {
 public:
  // Fills the inputs of both data sets. Throws Error if there is no memory.
  explicit Workspace(std::vector<Argument> arguments);

  const std::vector<Argument>& arguments() const { return arguments_; }
  bool has_inout() const;

  // Lays the buffers out for a data set: misaligned for the exact one, aligned for the random one.
  void arrange(DataSet set, int64_t scratch_bytes);
  // Fills the `out` tensors and the scratch with the first or the second poison.
  void poison(bool second);
  // Gives the `inout` tensors their test data.
  void restore();

  std::span<std::byte> bytes(int argument) const { return buffer(argument).data(); }
  std::span<std::byte> scratch() const { return scratch_->data(); }
  void** pointers() { return pointers_.data(); }

  std::optional<Trespass> damaged_canary() const;
  // What a fault at the address means, if it is near a buffer. Async-signal-safe.
  std::optional<Trespass> explain_fault(const void* address) const;

 private:
  GuardedBuffer& buffer(int argument) const;

  std::vector<Argument> arguments_;
  // By argument: one buffer for each data set of an `in` tensor, else one for both.
  std::vector<std::vector<std::unique_ptr<GuardedBuffer>>> buffers_;
  std::unique_ptr<GuardedBuffer> scratch_;
  std::vector<void*> pointers_;
  DataSet set_ = DataSet::exact;
};

}  // namespace kerntune::runner
