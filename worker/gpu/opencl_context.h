#pragma once

#include "worker/gpu/opencl_api.h"

namespace kerntune::opencl {

// A context on one device, and the programs built in it. Calls throw GpuError.
class Context {
 public:
  explicit Context(const DeviceChoice& choice);

  const Api& api() const { return api_; }
  cl_device_id device() const { return device_; }
  cl_context get() const { return context_.get(); }

  // The error's cause is `source` only if the compiler can build a trivial program.
  Owned<cl_program> build(const std::string& source, const OwnCode& own) const;
  std::string binary_of(cl_program program) const;
  Owned<cl_program> load(const std::string& binary) const;

 private:
  Owned<cl_program> from_source(const char* source) const;
  // Returns the log of a failure.
  std::optional<std::string> try_build(cl_program program, const std::string& options) const;
  void check_function(cl_program program, const OwnCode& own) const;

  Api api_;
  cl_device_id device_;
  Owned<cl_context> context_;
  std::string options_;
};

}  // namespace kerntune::opencl
