// A kernel with run-time sizes is tuned and stored in parts, and answered as a whole.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "proto/tuner_types.h"

namespace kerntune {

// The parts of a request's kernels, and their results so far. A kernel that has no parts stands
// for itself.
class Parts {
 public:
  Parts() = default;
  explicit Parts(const std::vector<Tunable>& kernels);

  const std::vector<KernelPart>& all() const { return parts_; }
  // The position in the request of the kernel that it is part of.
  int owner(int part) const { return owners_[part]; }

  // Takes the result of a part. Gives that of its kernel, if no other part's is still to come.
  std::optional<KernelResult> add(int part, KernelResult result);

 private:
  std::vector<Tunable> kernels_;
  std::vector<KernelPart> parts_;
  std::vector<int> owners_;  // Ascending.
  std::map<int, KernelResult> results_;
};

}  // namespace kerntune
