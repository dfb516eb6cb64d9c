// The runner is the process in which candidates run, so that a crash or a hang costs one trial. It
// answers the worker's requests on a Workspace, which holds one kernel's guarded buffers.
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "worker/device/runner_protocol.h"
#include "worker/runner/mapped_file.h"

namespace kerntune::runner {

// A buffer that was misused, and how.
struct Trespass {
  Kind kind;
  int buffer;  // An argument's position, or kScratch.
};

// Ends the runner with a reply that blames the candidate.
class CandidateFault : public Error {
 public:
  CandidateFault(Kind kind, const std::string& message) : Error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// Short calls are timed in groups, until a group takes `seconds` or has `calls` of them.
struct Grouping {
  double seconds = 0;
  int calls = 1;
};

// One kernel's buffers and candidates on a device: all that checking and timing ask of it.
// Calls throw CandidateFault, or Error for the machine's failures.
class Workspace {
 public:
  explicit Workspace(Load load);
  virtual ~Workspace() = default;

  const std::vector<Argument>& arguments() const { return arguments_; }
  // What the argument's file holds. Empty if it has none.
  std::span<const std::byte> contents(int argument) const { return files_[argument].bytes(); }
  // Whether restore() does anything.
  bool has_inout() const;

  virtual void open(const Open& request) = 0;
  // Chooses the program and the data set for the calls that follow, and runs its prepare step.
  void select(int program, DataSet set, Limits limits);

  // Fills the `out` tensors and the scratch with the first or the second poison.
  void poison(bool second);
  // Gives the `inout` tensors their test data. Source often calls its inputs `inout`, so one that
  // has a file counts only once it has been seen to change.
  void restore();
  void note_change(int argument) {
    is_restored_[argument] = arguments_[argument].role == TensorRole::inout;
  }
  // Gives the argument its test data.
  virtual void assign(int argument) = 0;

  // Calls the program once under the watchdog, and returns about the seconds it took.
  virtual double run(Limits limits) = 0;
  // Calls it `calls` times in a row, and returns their seconds as exactly as it can.
  virtual double time(Limits limits, int calls, bool cold) = 0;
  virtual Grouping grouping() const = 0;
  // Ends the runner if a run has changed a guard or an input.
  void verify();

  // A written tensor, valid until the next call for that argument.
  virtual std::span<const std::byte> bytes(int argument) = 0;
  // Some of its elements, if it holds no poison, infinity or NaN and that is cheaper to find out
  // than bytes().
  virtual std::optional<Observed> observe_if_ordinary(int /*argument*/,
                                                      std::span<const int64_t> /*offsets*/) {
    return std::nullopt;
  }

  // What a segmentation fault at the address means. Async-signal-safe.
  virtual std::optional<Trespass> explain_fault(const void* /*address*/) const {
    return std::nullopt;
  }

 protected:
  const Signature& signature() const { return signature_; }
  int program() const { return program_; }
  DataSet set() const { return set_; }
  // An `in` tensor has a buffer for each of kUsualDataSets, and further sets borrow one of those.
  // Any other tensor has one buffer. This tells which is in use.
  size_t buffer_index(int argument) const;

 private:
  // Lays the buffers out for the program and the data set.
  virtual void arrange() = 0;
  virtual void prepare(Limits limits) = 0;
  // `buffer` is an argument's position, or kScratch.
  virtual void fill(int buffer, std::byte value) = 0;
  virtual std::optional<Trespass> find_damage() = 0;

  std::vector<Argument> arguments_;
  Signature signature_;
  std::vector<MappedFile> files_;  // By argument, as is the next.
  std::vector<bool> is_restored_;
  std::vector<DataSet> untimed_data_;  // By argument: what an input's first buffer holds.
  int program_ = 0;
  DataSet set_ = DataSet::exact;
};

}  // namespace kerntune::runner
