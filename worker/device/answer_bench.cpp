#include "worker/device/answer_bench.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/source/configuration.h"
#include "tuner/source/solver.h"

namespace kerntune {

using Mode = runner::Examine::Mode;

void AnswerBench::open_files() {
  const Instant deadline = now() + patience_;
  std::vector<runner::Argument> arguments;
  files_.clear();
  for (const SourceArgument& array : source_->source()->arguments) {
    if (!array.is_array()) continue;
    const auto add = [&](const Data& data) {
      files_.push_back(open_(data, array, deadline, stop()));
      return runner::kFirstFile + static_cast<int>(files_.size()) - 1;
    };
    arguments.push_back({.role = array.role,
                         .type = array.element.type,
                         .bytes = array.bytes(),
                         .file = add(array.data),
                         .answer = array.answer ? add(*array.answer) : -1,
                         .is_compared = array.tolerance.has_value(),
                         .element = array.element,
                         .tolerance = array.tolerance.value_or(Tolerance{})});
  }
  arguments_ = std::move(arguments);
}

void AnswerBench::prepare(const RunnerSetup& setup, Seconds patience, const std::stop_token& stop) {
  patience_ = patience;
  if (arguments_.empty()) {
    adopt(setup, stop);
    open_files();
  }
  RunnerSetup with_files = setup;
  for (const DataFileHandle& file : files_) with_files.files.push_back(file->get());
  adopt(with_files, stop);
  running();
}

std::vector<runner::Argument> AnswerBench::arguments_to_load() {
  holds_reference_ = false;
  return arguments_;
}

runner::Examined AnswerBench::run(const SharedLibrary& library, Mode mode, runner::Limits limits) {
  return running().examine(library, {0, limits, mode}, stop());
}

void AnswerBench::judge(const runner::Examined& examined) const {
  if (examined.buffer < 0) return;
  const std::string element =
      fmt::format("{}[{}]", kernel().tensors[examined.buffer].name, examined.offset);
  if (examined.unwritten > 0) {
    throw TrialFailure(Outcome::incomplete,
                       fmt::format("{} was never written{}{}", element,
                                   examined.mismatch.empty() ? "" : ": it ", examined.mismatch));
  }
  const bool has_answer = arguments_[examined.buffer].answer >= 0;
  throw TrialFailure(Outcome::wrong_result,
                     fmt::format("{} {}{}", element, examined.mismatch,
                                 has_answer ? "" : ", as with " + reference_text_));
}

SharedLibrary AnswerBench::built(const Configuration& configuration) {
  const Built result = build_(configuration, patience_, stop());
  if (const auto* failure = std::get_if<Measurement>(&result)) {
    throw TrialFailure(failure->outcome, failure->message);
  }
  return std::get<SharedLibrary>(result);
}

void AnswerBench::keep_reference() {
  running();
  const SourceKernel& source = *source_->source();
  if (holds_reference_ || source.checked_against() != CheckedAgainst::default_configuration) return;
  std::string first_failure;
  const auto try_keeping = [&](const std::function<SharedLibrary()>& build,
                               const std::string& text) {
    try {
      const SharedLibrary library = build();
      const runner::Examined kept = run(library, Mode::keep, {patience_.count()});
      judge(kept);
      has_substance_ = kept.has_substance;
      reference_ = library;
      reference_text_ = text;
      has_stand_in_ |= !first_failure.empty();
      holds_reference_ = true;
    } catch (const TrialFailure& failure) {
      if (!first_failure.empty()) return false;
      first_failure = fmt::format("{} ended with {}: {}", text,
                                  name_of(failure.measurement().outcome), failure.what());
    }
    return holds_reference_;
  };
  const auto try_configuration = [&](const Configuration& configuration) {
    return try_keeping([&] { return built(configuration); },
                       configuration_text(source, configuration));
  };
  if (reference_ ? try_keeping([this] { return reference_; }, reference_text_)
                 : try_configuration(default_configuration(source)) ||
                       std::ranges::any_of(stand_ins(source), try_configuration)) {
    return;
  }
  throw KernelError("with no answers, outputs are compared with the default configuration's, but " +
                    first_failure);
}

std::string AnswerBench::remark_on(const SharedLibrary& library) const {
  if (library == reference_ && !has_substance_) {
    return "the outputs with " + reference_text_ +
           " are all zeros, NaN or unchanged, so agreeing with them shows little; give the inputs "
           "data";
  }
  return has_stand_in_
             ? "its default does not run, so outputs were compared with those of " + reference_text_
             : "";
}

// A kernel may leave a border alone. It may leave as much as its default does.
int64_t AnswerBench::allowed_unwritten() {
  if (allowed_unwritten_) return *allowed_unwritten_;
  try {
    const SharedLibrary library =
        reference_ ? reference_ : built(default_configuration(*source_->source()));
    allowed_unwritten_ = run(library, Mode::poison, {patience_.count()}).unwritten;
  } catch (const TrialFailure&) {
    allowed_unwritten_ = INT64_MAX;
  }
  return *allowed_unwritten_;
}

double AnswerBench::check(const SharedLibrary& library, DataSet set, runner::Limits limits) {
  keep_reference();
  const runner::Examined examined = run(library, Mode::compare, limits);
  judge(examined);
  const auto is_write_only = [](const runner::Argument& one) {
    return one.role == TensorRole::out && one.is_compared;
  };
  // An element that was never written may hold the right value from the start.
  if (set == DataSet::exact && std::ranges::any_of(arguments_, is_write_only)) {
    const runner::Examined poisoned = run(library, Mode::poison, limits);
    if (poisoned.unwritten > 0 && poisoned.unwritten > allowed_unwritten()) judge(poisoned);
  }
  return examined.seconds;
}

}  // namespace kerntune
