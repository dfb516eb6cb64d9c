#pragma once

#include <string>
#include <vector>

#include "tuner/source/source_kernel.h"
#include "worker/device/c_compiler.h"
#include "worker/device/runner_protocol.h"

namespace kerntune {

// How a source kernel's programs are compiled and called on one target.
class SourceBuild {
 public:
  // Writes the kernel's includes under `folder`, which must outlive this object. Throws Error.
  SourceBuild(const SourceKernel& kernel, const Target& target, const std::string& folder);

  // Its buffers are the kernel's arrays, in order.
  const runner::Signature& signature() const { return signature_; }
  // For a CPU: the flags, and what follows a program's source to give it the runner's entry point.
  CBuild c_build() const { return {flags_, is_cpp_}; }
  const std::string& entry_point() const { return entry_point_; }
  // For a GPU.
  OwnCode own_code(const Program& program) const;

 private:
  bool is_cpp_;
  runner::Signature signature_;
  std::vector<std::string> flags_;
  std::string entry_point_;
};

}  // namespace kerntune
