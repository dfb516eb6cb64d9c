#pragma once

#include <optional>

#include "worker/runner/gpu_services.h"
#include "worker/runner/guarded_gpu_buffer.h"
#include "worker/runner/workspace.h"

namespace kerntune::runner {

// Buffers on a CUDA or OpenCL device. Nothing there is read-only, so inputs are checked after runs.
class GpuWorkspace : public Workspace {
 public:
  // Fills the inputs of the usual data sets. `gpu` and `services` must outlive the workspace.
  GpuWorkspace(Load load, Gpu& gpu, GpuServices& services, bool on_host);

  void open(const Open& request) override;
  void assign(int argument) override;
  double run(Limits limits) override;
  double time(Limits limits, int calls, bool cold) override;
  Grouping grouping() const override;
  std::span<const std::byte> bytes(int argument) override;
  std::optional<Observed> observe_if_ordinary(int argument,
                                              std::span<const int64_t> offsets) override;

 private:
  struct Tensor {
    std::vector<GuardedGpuBuffer> buffers;             // By buffer_index().
    std::vector<std::vector<std::byte>> fingerprints;  // Of an `in` tensor's buffers.
    std::vector<std::byte> on_host;
  };
  struct Candidate {
    std::unique_ptr<GpuModule> module;
    Program program;  // With only the timed launches.
    std::vector<GpuLaunch> preparing{};
    bool has_run = false;
  };

  void arrange() override;
  void prepare(Limits limits) override;
  void fill(int position, std::byte value) override;
  std::optional<Trespass> find_damage() override;

  GuardedGpuBuffer& buffer(int position);
  std::vector<std::byte> fingerprint(const GuardedGpuBuffer& input);
  void fit(std::unique_ptr<GuardedGpuBuffer>& space, int64_t bytes);
  void write(int argument, DataSet set, GuardedGpuBuffer& buffer) const;
  void start(const GpuLaunch& launch);
  double call(int calls);
  double call_while_compiling(Limits limits);

  Gpu& gpu_;
  GpuServices& services_;
  bool on_host_;
  std::vector<Tensor> tensors_;
  std::unique_ptr<GuardedGpuBuffer> scratch_;
  std::unique_ptr<GuardedGpuBuffer> lasting_;  // Prepared. Null unless the program has any.
  std::vector<GpuParameter> parameters_;
  std::vector<Candidate> candidates_;
};

}  // namespace kerntune::runner
