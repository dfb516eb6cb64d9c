#pragma once

#include <memory>

#include "worker/runner/guarded_buffer.h"
#include "worker/runner/workspace.h"

namespace kerntune::runner {

// Buffers between inaccessible pages: misaligned for the exact data set, aligned for the random
// one.
class CpuWorkspace : public Workspace {
 public:
  // Fills the inputs of the usual data sets. Throws Error if there is no memory.
  explicit CpuWorkspace(Load load);

  void open(const Open& request) override;
  void assign(int argument) override;
  double run(Limits limits) override;
  double time(Limits limits, int calls, bool cold) override;
  Grouping grouping() const override;
  std::span<const std::byte> bytes(int argument) override { return buffer(argument).data(); }
  std::optional<Trespass> explain_fault(const void* address) const override;

 private:
  // `arguments` ends with the prepared memory, and the address of the scalars.
  using Entry = void (*)(void** arguments, void* scratch);
  using Touch = void (*)(std::byte* data, int64_t bytes, int writes);
  struct Candidate {
    Program program;
    Entry entry;
    Entry prepare;              // Null if it has no such step.
    Touch touch;                // Null if it has no constants.
    const double* reported_ms;  // Null unless it times itself.
  };

  void arrange() override;
  void prepare(Limits limits) override;
  void fill(int position, std::byte value) override;
  std::optional<Trespass> find_damage() override;

  GuardedBuffer& buffer(int argument) const;
  void place(GuardedBuffer& buffer, const Argument& argument, DataSet set) const;
  void write(int argument, DataSet set, GuardedBuffer& buffer) const;
  void cool();
  double reported_or(double seconds) const;
  double call(Entry entry, Limits limits, int calls);

  // By argument, and then by buffer_index().
  std::vector<std::vector<std::unique_ptr<GuardedBuffer>>> buffers_;
  std::unique_ptr<GuardedBuffer> scratch_ = std::make_unique<GuardedBuffer>(0);
  std::unique_ptr<GuardedBuffer> lasting_ = std::make_unique<GuardedBuffer>(0);  // Prepared.
  std::vector<void*> pointers_;
  std::vector<Candidate> candidates_;
  double clock_overhead_ = 0;
};

}  // namespace kerntune::runner
