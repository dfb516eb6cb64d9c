// What is tuned. A Tunable has a key that its results are filed under, a space of candidates on
// each target, and a program for each candidate. That is all that the server and the search know
// of it. A formula (formula.h) is one kind, and a user's own source (source.h) is the other.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/kernel/work.h"
#include "tuner/render/program.h"
#include "tuner/search/space.h"
#include "tuner/target/roofline.h"
#include "tuner/target/target.h"
#include "tuner/tunable/likeness.h"

namespace kerntune {

struct KernelPart;
struct SourceKernel;

// Knobs and schedules here are in the named spelling.
struct SearchOptions {
  std::string strategy;  // As for make_strategy().
  uint64_t seed = 0;
  KnobChoices space;          // A knob that is not named keeps its default range.
  std::string schedule;       // If not empty, the only candidate.
  std::string named_space{};  // One of space_names(), or empty for the default. `space` narrows it.
  bool operator==(const SearchOptions&) const = default;
};

// The built-in spaces other than the default: "kopt".
std::vector<std::string_view> space_names();

// A schedule and the knob values that gave it, in the positional spelling. For one kernel and
// target, the schedule's text identifies a candidate.
struct Candidate {
  std::string schedule;
  KnobValues config;
};

// The candidates of one tunable on one target.
struct CandidateSpace {
  // A point's identity is its candidate's schedule. Its functions work while this object lives.
  Space space;
  std::function<KnobValues(const Point&)> values_at;
  std::vector<Knob> named_knobs;
  Candidate baseline;               // Chosen without measuring. A narrowed space may lack it.
  std::optional<Candidate> forced;  // By SearchOptions::schedule.
  // The baselines of other algorithms, which get a trial each. They are no points of the space.
  std::vector<Candidate> rivals{};
};

// Every method is thread-safe, and throws InputError for a schedule that is malformed or illegal.
class TunableKind {
 public:
  virtual ~TunableKind() = default;

  virtual const std::string& name() const = 0;
  virtual const std::vector<Size>& sizes() const = 0;
  // How often a model calls it.
  virtual int64_t repeat() const = 0;
  // Equal for two that differ only in names, so that they share results.
  virtual std::string key() const = 0;
  virtual bool equals(const TunableKind& other) const = 0;
  // What people read, and tunable_from_text() too.
  virtual std::string text() const = 0;
  // What workers make its test data and expected results from, once its sizes are fixed. For source
  // that brings its own, it has only tensors.
  virtual const Kernel& formula() const = 0;

  // Also throws InputError for an unknown knob, or a space with no legal candidate.
  virtual CandidateSpace candidates(const Target& target, const SearchOptions& options) const = 0;
  virtual Program program(const Target& target, std::string_view schedule) const = 0;
  // A candidate from elsewhere, in its one spelling.
  virtual Candidate checked(const Target& target, const Candidate& candidate) const = 0;
  // From the positional spelling to its own names.
  virtual Candidate named(const Candidate& candidate) const = 0;

  virtual Likeness likeness() const = 0;
  // The legal candidate that keeps the most of another's knob values, which may hold anything.
  virtual Candidate adapted(const Target& target, const Candidate& other) const = 0;

  virtual Work work() const = 0;
  // The time below which no candidate can go. 0 if the roofline does not tell.
  virtual double least_ms(const Roofline& roofline) const = 0;
  // Whether the roofline's f32 peak binds it. Narrower types may have faster units.
  virtual bool is_bound_by_peak() const = 0;
  // The time of only that work which no compiler can skip, at `peak` GFLOP/s and GB/s.
  virtual double unavoidable_ms(double peak) const = 0;
  // The oldest generator whose workers expect of it the values that today's programs give.
  virtual int oldest_checker() const = 0;

  // What is tuned in its place, if its run-time sizes need more than one schedule.
  virtual std::vector<KernelPart> parts() const;

  // The rest is for source, and a formula has none of it. Source is arbitrary code.
  virtual const SourceKernel* source() const { return nullptr; }
  // The only kind of device that runs it.
  virtual std::optional<DeviceKind> device() const { return std::nullopt; }
  // Equal for two that differ only in their spaces, so that a trial of one holds for the other.
  virtual std::string family() const { return ""; }
  // A candidate's values, each in JSON, by parameter.
  virtual std::map<std::string, std::string> parameters(std::string_view /*schedule*/) const {
    return {};
  }
  // "answers", "formula" or "default".
  virtual std::string_view checked_against() const { return ""; }
};

// An immutable value, so copies are cheap and threads may share it.
class Tunable {
 public:
  // Fit only to be assigned to.
  Tunable() = default;
  explicit Tunable(std::shared_ptr<const TunableKind> kind) : kind_(std::move(kind)) {}
  Tunable(Kernel formula);  // NOLINT(google-explicit-constructor): a formula is a Tunable.

  const TunableKind* operator->() const { return kind_.get(); }
  const TunableKind& operator*() const { return *kind_; }
  bool operator==(const Tunable& other) const { return kind_->equals(*other); }

 private:
  std::shared_ptr<const TunableKind> kind_;
};

struct KernelPart {
  Tunable kernel;
  std::string ranges;  // Such as "T=9..32". Empty for a kernel that stands for itself.
};

std::vector<KernelPart> parts_or_whole(const Tunable& kernel);
// One text for the schedules of all parts: "T=1 -> Y: ... | T=2..8 -> Y: ...".
std::string joined_schedules(const std::vector<std::string>& ranges,
                             const std::vector<std::string>& schedules);
// A part's share of such a text, or all of a plain one. Throws InputError if it has none.
std::string schedule_for(const KernelPart& part, std::string_view text);

// Such as "matmul M=64 N=32".
std::string name_with_sizes(const Tunable& kernel);
// The kind of device that the sources among them need, if there are any. Throws InputError if they
// need several.
std::optional<DeviceKind> device_of_sources(const std::vector<Tunable>& kernels);
// Reads what text() gives. Throws InputError.
Tunable tunable_from_text(std::string_view text);

}  // namespace kerntune
