// The Tuner service's messages as plain values, so that few files need protobuf. The fields are
// explained in kerntune/v1/tuner.proto.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tuner/render/program.h"
#include "tuner/search/knobs.h"
#include "tuner/search/measurement.h"
#include "tuner/search/phase.h"
#include "tuner/target/roofline.h"
#include "tuner/target/target.h"
#include "tuner/tunable/tunable.h"

namespace kerntune {

// The largest message that a server, client or worker accepts.
inline constexpr int kMaxMessageBytes = 256 << 20;

// How much of a data file one call carries.
inline constexpr int64_t kPieceBytes = 1 << 20;

inline constexpr int kMaxPriority = 100;

struct TargetQuery {
  std::string selector;         // Empty for the best on offer.
  std::optional<Target> exact;  // Takes the place of `selector`.
  int threads = 0;              // 0 for the worker's cores, or those of `exact`.
  std::optional<CacheMode> cache;
  bool tf32 = false;
  bool winograd = false;
  bool operator==(const TargetQuery&) const = default;
};

struct TuneRequest {
  std::vector<Tunable> kernels;
  TargetQuery target;
  double time_limit_seconds = 0;     // For the whole job; 0 for the default.
  int64_t trials = 0;                // Per kernel; 0 for no limit.
  double trial_timeout_seconds = 0;  // 0 for the default.
  SearchOptions search;
  bool retune = false;
  bool verify = false;  // Check and time the stored winners, and search nothing.
  bool detach = false;
  int priority = 0;      // From -kMaxPriority to kMaxPriority. Higher goes first.
  std::string client{};  // For fair shares, where the server has no token to tell by.
  std::vector<Tunable> against{};
};

enum class ResultStatus : uint8_t { found, missing, failed };

struct KernelResult {
  int index = 0;  // Of the kernel in the request.
  ResultStatus status = ResultStatus::missing;
  std::string error;  // Why it failed.
  std::string kernel;
  std::vector<Size> sizes;
  std::string key;
  std::optional<Target> target;  // Always set when found.

  std::string schedule;  // In the caller's names, as is `config`.
  KnobValues config;
  double time_ms = 0;
  double baseline_ms = 0;  // 0 if the baseline failed.
  double gflops = 0;
  double gbps = 0;
  int64_t trials = 0;
  bool cached = false;
  bool stale = false;
  std::optional<Program> program;
  double stored_ms = 0;  // After `verify`, the winner's stored time. `time_ms` is then today's.
  // For a miss answered by `nearest`: the kernel that the schedule is from. Nothing was measured.
  std::string adapted_from{};
  double spread = 0;   // As a Measurement's.
  int64_t repeat = 1;  // The kernel's.
  double roofline_ms = 0;
  bool reopened = false;
  std::vector<Target> stored_for{};
  int generator = 0;
  std::map<std::string, std::string> parameters{};
  std::string checked_against{};
  std::vector<KernelResult> parts{};
  std::string ranges{};
  double against_ms = 0;
};

// Nothing is known of the work that source does, unless it comes with a formula.
inline bool has_rates(const KernelResult& result) {
  return result.gbps > 0 || result.checked_against.empty();
}

struct LookupRequest {
  std::vector<Tunable> kernels;
  TargetQuery target;
  bool include_program = false;
  bool nearest = false;
  std::vector<std::string> keys{};  // In place of `kernels`: quicker, but results have no names.
};

struct TrialRecord {
  Phase phase = Phase::search;
  std::string schedule;  // In the caller's names, as is `config`.
  KnobValues config;
  Measurement measurement;
  bool stale = false;
  int64_t created = 0;  // In milliseconds since 1970.
};

struct TrialList {
  std::optional<Target> target;
  std::vector<TrialRecord> trials;  // Oldest first.
  bool searched = false;

  // The rest is the context, which is given only if asked for.
  bool exhausted = false;
  Roofline roofline{};
  std::vector<KernelResult> elsewhere{};  // The kernel's winners on other targets, fastest first.
};

// All that is stored of one kernel on one target.
struct KernelRecord {
  Tunable kernel;
  KernelResult result;  // With its program.
  TrialList history;
};

struct Device {
  Target target;  // `threads` holds its cores, and `cache` its default.
  int index = 0;
  std::string worker;  // Empty if known only from stored results.

  // "cuda:0".
  std::string name() const {
    return std::string(name_of(target.kind)) + ":" + std::to_string(index);
  }
};

}  // namespace kerntune
