// What the store holds. Schedules and knobs are in the positional spelling.
#pragma once

#include <cstdint>
#include <string>

#include "tuner/render/program.h"
#include "tuner/search/measurement.h"
#include "tuner/search/phase.h"
#include "tuner/target/roofline.h"
#include "tuner/target/target.h"
#include "tuner/tunable/tunable.h"

namespace kerntune {

// Every result is filed under a kernel_key() and a target_key().
struct CacheKey {
  std::string kernel;
  std::string target;
};

// The `generator` of a result that is no longer believed, which makes it stale for any release.
inline constexpr int kRetracted = 0;

struct StoredKernel {
  std::string key;
  std::string name;
  std::string definition;  // The serialised kerntune.v1.Kernel.
  Likeness likeness;
};

struct StoredTarget {
  Target target;
  // These are of the worker that last measured for it.
  int cores = 1;
  int device_index = 0;
  CacheMode default_cache = CacheMode::warm;
};

struct StoredTrial {
  int generator = kGeneratorVersion;
  std::string space;
  Phase phase = Phase::search;
  Candidate candidate;
  Measurement measurement;
  int64_t created = 0;  // In milliseconds since 1970. The store replaces 0 with the present.
};

// A candidate's checked time, with the baseline's time to compare it with.
struct Score {
  Candidate candidate;
  double time_ms = 0;
  double baseline_ms = 0;  // 0 if the baseline failed.
  double spread = 0;       // As a Measurement's. Only a winner's is stored.
};

struct Winner {
  Score score;
  Program program;  // Empty if the stored one cannot be trusted. It is then to be generated again.
  int generator = kGeneratorVersion;
  bool raced = false;    // Whether its time comes from a race.
  int64_t created = 0;   // As a trial's.
  bool damaged = false;  // Whether its program failed its checksum.

  bool stale() const { return generator < kGeneratorVersion || damaged; }
  // Whether it is served with this generator's code, so that this generator's trials speak of it.
  bool has_todays_code() const { return generator == kGeneratorVersion || program.source.empty(); }
};

// The part of a winner that an index holds, and so is quickest to read.
struct WinnerSummary {
  std::string schedule;
  double time_ms = 0;
  double baseline_ms = 0;
  int generator = kGeneratorVersion;
};

// A stored kernel that is like another.
struct Relative {
  std::string key;
  double distance = 0;  // In doublings of one axis.
};

// An amount of tuning for one kernel. As a grant, 0 means no limit.
struct Effort {
  double seconds = 0;
  int64_t trials = 0;
};

enum class SearchEnding : uint8_t {
  completed,  // It used what it was granted.
  exhausted,  // It tried the whole space.
  stopped,
};

// What one job did for one kernel.
struct StoredSearch {
  int generator = kGeneratorVersion;
  std::string space;
  Effort granted;
  Effort had;
  SearchEnding ending = SearchEnding::completed;
  Score best;           // Within the space.
  int64_t created = 0;  // As a trial's.
};

}  // namespace kerntune
