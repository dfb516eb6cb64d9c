#pragma once

#include <memory>
#include <string>

#include "worker/runner/gpu_services.h"
#include "worker/runner/inspection.h"

namespace kerntune::runner {

// Answers a worker's requests. It serves one device. On a GPU, whose context takes long to create,
// it may serve one kernel after another.
class Session {
 public:
  // Returns the payload of a `done` reply. Throws CandidateFault and Error.
  std::string answer(const Message& request);

 private:
  void load(Load request);
  GpuBinary compile(const Compile& request);
  Workspace& workspace();

  GpuCompiler compiler_;
  std::unique_ptr<Gpu> gpu_;
  std::unique_ptr<GpuServices> services_;
  std::unique_ptr<Workspace> workspace_;
  Inspector inspector_;
};

}  // namespace kerntune::runner
