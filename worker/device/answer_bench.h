#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "tuner/tunable/tunable.h"
#include "worker/device/bench.h"
#include "worker/device/data_files.h"
#include "worker/device/library_cache.h"

namespace kerntune {

// Checks a source kernel on its own data. Every element of an output is compared with its answer,
// or else with what the default configuration gives.
class AnswerBench final : public Bench {
 public:
  using Open = std::function<DataFileHandle(const Data&, const SourceArgument&, Instant deadline,
                                            const std::stop_token&)>;
  using Build = std::function<Built(const Configuration&, Seconds timeout, const std::stop_token&)>;

  AnswerBench(Tunable source, runner::Signature signature, Open open, Build build)
      : Bench(source->formula(), std::move(signature)),
        source_(std::move(source)),
        open_(std::move(open)),
        build_(std::move(build)) {}

  void prepare(const RunnerSetup& setup, Seconds patience, const std::stop_token& stop) override;
  bool checks_all() const override { return true; }
  std::string remark_on(const SharedLibrary& library) const override;
  // There is one data set. For `exact`, it also looks for elements that are left unwritten.
  double check(const SharedLibrary& library, DataSet set, runner::Limits limits) override;
  void compare(const SharedLibrary& library, DataSet set, runner::Limits limits,
               std::optional<Measurement>& /*kept_failure*/) override {
    check(library, set, limits);
  }

 private:
  std::vector<runner::Argument> arguments_to_load() override;
  void check_and_keep(const SharedLibrary& library, DataSet set, runner::Limits limits) override {
    check(library, set, limits);
  }

  void open_files();
  runner::Examined run(const SharedLibrary& library, runner::Examine::Mode mode,
                       runner::Limits limits);
  void judge(const runner::Examined& examined) const;
  SharedLibrary built(const Configuration& configuration);
  void keep_reference();
  int64_t allowed_unwritten();

  Tunable source_;
  Open open_;
  Build build_;
  Seconds patience_{};
  std::vector<DataFileHandle> files_;
  std::vector<runner::Argument> arguments_;
  SharedLibrary reference_;  // The default, or its stand-in, once it has run.
  std::string reference_text_;
  bool holds_reference_ = false;  // Whether the runner has its outputs.
  bool has_substance_ = false;
  bool has_stand_in_ = false;
  std::optional<int64_t> allowed_unwritten_;
};

}  // namespace kerntune
