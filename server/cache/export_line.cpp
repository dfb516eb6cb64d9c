#include "server/cache/export_line.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "db/columns.h"
#include "tuner/base/error.h"
#include "tuner/base/printable.h"
#include "tuner/kernel/limits.h"
#include "tuner/target/foreign_target.h"

namespace kerntune {
namespace {

// Keeps `type` first on a line, but takes quadratic time over many fields, so is not for reading.
using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "kerntune-export";
constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
constexpr int64_t kMostTrials = int64_t{1} << 40;
// Whether a time is possible depends on its kernel, so is for the importer to say.
constexpr double kLeastMilliseconds = std::numeric_limits<double>::denorm_min();

Json filed(std::string_view type, const CacheKey& key, int generator, int64_t created,
           const Candidate& candidate) {
  return {{"type", type},
          {"kernel", key.kernel},
          {"target", key.target},
          {"generator", generator},
          {"created", created},
          {"schedule", candidate.schedule},
          {"config", candidate.config}};
}

Json json_of(const ExportHeader& /*header*/) {
  return {{"type", "header"}, {"format", kFormat}, {"version", kExportVersion}};
}

Json json_of(const ExportEnd& end) { return {{"type", "end"}, {"records", end.records}}; }

Json json_of(const StoredTarget& stored) {
  const Target& target = stored.target;
  return {{"type", "target"},
          {"key", target_key(target)},
          {"kind", name_of(target.kind)},
          {"model", target.model},
          {"isa", target.isa},
          {"threads", target.threads},
          {"cache", name_of(target.cache)},
          {"compiler", target.compiler},
          {"flags", target.flags},
          {"driver", target.driver},
          {"tf32", target.tf32},
          {"winograd", target.winograd},
          {"limits", Json::parse(to_column(target.limits))},
          {"cores", stored.cores},
          {"device_index", std::max(0, stored.device_index)},
          {"default_cache", name_of(stored.default_cache)}};
}

Json json_of(const Tunable& kernel) {
  return {{"type", "kernel"}, {"key", kernel->key()}, {"text", kernel->text()}};
}

Json json_of(const Filed<Winner>& line) {
  const Winner& winner = line.record;
  Json json = filed("winner", line.key, winner.generator, winner.created, winner.score.candidate);
  json.update({{"time_ms", winner.score.time_ms},
               {"baseline_ms", winner.score.baseline_ms},
               {"spread", winner.score.spread},
               {"raced", winner.raced}});
  return json;
}

Json json_of(const Filed<StoredSearch>& line) {
  const StoredSearch& search = line.record;
  Json json = filed("search", line.key, search.generator, search.created, search.best.candidate);
  json.update({{"time_ms", search.best.time_ms},
               {"baseline_ms", search.best.baseline_ms},
               {"space", search.space},
               {"seconds_granted", search.granted.seconds},
               {"trials_granted", search.granted.trials},
               {"seconds_had", search.had.seconds},
               {"trials_had", search.had.trials},
               {"ending", name_of(search.ending)}});
  return json;
}

Json json_of(const Filed<StoredTrial>& line) {
  const StoredTrial& trial = line.record;
  const Measurement& measurement = trial.measurement;
  Json json = filed("trial", line.key, trial.generator, trial.created, trial.candidate);
  json.update({{"space", trial.space},
               {"phase", name_of(trial.phase)},
               {"outcome", name_of(measurement.outcome)},
               {"time_ms", measurement.time_ms},
               {"runs", std::max(0, measurement.runs)},
               {"message", shown_message(measurement.message)}});
  return json;
}

// The fields of one JSON object. Each getter throws InputError, naming its field.
class Fields {
 public:
  explicit Fields(const nlohmann::json& object) : object_(object) {}

  bool has(const std::string& name) const { return object_.contains(name); }

  std::string text(const std::string& name) const {
    return field(name, &nlohmann::json::is_string, "a string").get<std::string>();
  }

  // Text that may be shown on a terminal, or be part of a key.
  std::string label(const std::string& name) const { return checked_label(name, text(name)); }

  std::vector<std::string> labels(const std::string& name) const {
    std::vector<std::string> values;
    for (const auto& value : field(name, &nlohmann::json::is_array, "a list of strings")) {
      if (!value.is_string()) refuse(name, "a list of strings");
      values.push_back(checked_label(name, value.get<std::string>()));
    }
    return values;
  }

  bool flag(const std::string& name) const {
    return field(name, &nlohmann::json::is_boolean, "true or false").get<bool>();
  }

  // A value past kLargest wraps to a negative one, so `least` must not be negative.
  int64_t integer(const std::string& name, int64_t least = 0, int64_t most = kLargest) const {
    const nlohmann::json& number = field(name, &nlohmann::json::is_number, "a whole number");
    // Tools that hold every number as a double write 2 as 2.0.
    const auto real = number.get<double>();
    if (number.is_number_float() && (real != std::floor(real) || std::abs(real) > 0x1p53))
      refuse(name, "a whole number");
    const auto value = number.get<int64_t>();
    if (value < least || value > most) refuse(name, fmt::format("from {} to {}", least, most));
    return value;
  }

  int small_integer(const std::string& name, int least = 0) const {
    return static_cast<int>(integer(name, least, std::numeric_limits<int>::max()));
  }

  double time(const std::string& name, double least = 0) const {
    const auto value = field(name, &nlohmann::json::is_number, "a number").get<double>();
    if (value < least) refuse(name, least > 0 ? "positive" : "0 or more");
    return value;
  }

  template <typename Enum>
  Enum choice(const std::string& name, Enum last) const {
    try {
      return enum_from_column(label(name), last);
    } catch (const std::invalid_argument& error) {
      throw InputError(fmt::format("'{}' holds the {}", name, error.what()));
    }
  }

  Fields object(const std::string& name) const {
    return Fields(field(name, &nlohmann::json::is_object, "an object"));
  }

  KnobValues knobs() const {
    KnobValues values;
    for (const auto& knob : object_.items()) {
      const std::string name = checked_label("config", knob.key());
      values[name] = integer(name, 0, kMaxIterations);
    }
    return values;
  }

 private:
  [[noreturn]] static void refuse(std::string_view name, std::string_view expected) {
    throw InputError(fmt::format("'{}' must be {}", name, expected));
  }

  static std::string checked_label(std::string_view name, std::string value) {
    if (value.size() > kMaxNameLength || printable(value) != value) {
      refuse(name,
             fmt::format("at most {} bytes long, with no control characters", kMaxNameLength));
    }
    return value;
  }

  const nlohmann::json& field(const std::string& name,
                              bool (nlohmann::json::*has_type)() const noexcept,
                              std::string_view expected) const {
    const auto found = object_.find(name);
    if (found == object_.end()) throw InputError(fmt::format("'{}' is missing", name));
    if (!((*found).*has_type)()) refuse(name, expected);
    return *found;
  }

  const nlohmann::json& object_;
};

ExportHeader read_header(const Fields& line) {
  if (line.label("format") != kFormat) throw InputError("this is not a kerntune export");
  if (const int64_t version = line.integer("version", 1); version > kExportVersion) {
    throw InputError(
        fmt::format("this export has version {}, and this kerntune reads up to {}; upgrade it",
                    version, kExportVersion));
  }
  return {};
}

void check_key(const Fields& line, std::string_view what, const std::string& computed) {
  if (line.label("key") == computed) return;
  throw InputError(fmt::format("'key' is not that of this {}, which is {}", what, computed));
}

DeviceLimits read_limits(const Fields& limits) {
  return {.vector_bytes = limits.small_integer("vector_bytes"),
          .vector_registers = limits.small_integer("vector_registers"),
          .l1_bytes = limits.integer("l1_bytes"),
          .l2_bytes = limits.integer("l2_bytes"),
          .compute_units = limits.small_integer("compute_units"),
          .warp_threads = limits.small_integer("warp_threads"),
          .block_threads = limits.small_integer("block_threads"),
          .thread_registers = limits.small_integer("thread_registers"),
          .block_registers = limits.small_integer("block_registers"),
          .shared_bytes = limits.integer("shared_bytes"),
          .grid_blocks = limits.integer("grid_blocks"),
          .features = limits.has("features") ? limits.small_integer("features") : 0};
}

StoredTarget read_target(const Fields& line) {
  StoredTarget stored;
  Target& target = stored.target;
  target.kind = line.choice("kind", kDeviceKinds.back().kind);
  target.model = line.label("model");
  target.isa = line.label("isa");
  target.threads = line.small_integer("threads");
  target.cache = line.choice("cache", CacheMode::cold);
  target.compiler = line.label("compiler");
  target.flags = line.labels("flags");
  target.driver = line.label("driver");
  target.limits = read_limits(line.object("limits"));
  target.tf32 = line.flag("tf32");
  target.winograd = line.has("winograd") && line.flag("winograd");
  stored.cores = static_cast<int>(line.integer("cores", 1, kMostForeignThreads));
  stored.device_index = line.small_integer("device_index");
  stored.default_cache = line.choice("default_cache", CacheMode::cold);
  check_foreign_target(target);
  check_key(line, "target", target_key(target));
  return stored;
}

Tunable read_kernel(const Fields& line) {
  Tunable kernel = tunable_from_text(line.text("text"));
  check_key(line, "kernel", kernel->key());
  return kernel;
}

Candidate read_candidate(const Fields& line) {
  Candidate candidate{line.text("schedule")};
  candidate.config = line.object("config").knobs();
  return candidate;
}

Score read_score(const Fields& line) {
  Score score{read_candidate(line)};
  score.time_ms = line.time("time_ms", kLeastMilliseconds);
  score.baseline_ms = line.time("baseline_ms");
  return score;
}

void read_into(Winner& winner, const Fields& line) {
  winner.score = read_score(line);
  winner.score.spread = line.time("spread");
  winner.raced = line.flag("raced");
}

void read_into(StoredSearch& search, const Fields& line) {
  search.space = line.label("space");
  search.granted = {line.time("seconds_granted"), line.integer("trials_granted")};
  search.had = {line.time("seconds_had"), line.integer("trials_had", 0, kMostTrials)};
  search.ending = line.choice("ending", SearchEnding::stopped);
  search.best = read_score(line);
}

void read_into(StoredTrial& trial, const Fields& line) {
  trial.space = line.label("space");
  trial.phase = line.choice("phase", Phase::race);
  trial.candidate = read_candidate(line);
  Measurement& measurement = trial.measurement;
  measurement.outcome = line.choice("outcome", Outcome::out_of_bounds);
  measurement.time_ms = line.time("time_ms", measurement.ok() ? kLeastMilliseconds : 0);
  // Earlier releases exported whatever a worker had sent.
  measurement.runs = std::max(0, line.small_integer("runs", std::numeric_limits<int>::min()));
  measurement.message = shown_message(line.text("message"));
}

template <typename Record>
Filed<Record> read_filed(const Fields& line) {
  Filed<Record> result;
  result.key.kernel = line.label("kernel");
  result.key.target = line.label("target");
  result.record.generator = line.small_integer("generator");
  result.record.created = line.integer("created", 1);
  read_into(result.record, line);
  return result;
}

nlohmann::json parse_object(std::string_view text) {
  nlohmann::json json;
  try {
    json = nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    throw InputError(fmt::format("this is not JSON from column {} on", error.byte));
  } catch (const nlohmann::json::out_of_range&) {
    throw InputError("a number is too large");
  }
  if (!json.is_object()) throw InputError("each line of an export must be a JSON object");
  return json;
}

}  // namespace

std::string print_export_line(const ExportLine& line) {
  // A compiler's message may hold any bytes.
  return std::visit([](const auto& value) { return json_of(value); }, line)
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

ExportLine parse_export_line(std::string_view text) {
  const nlohmann::json json = parse_object(text);
  const Fields line(json);
  const std::string type = line.label("type");
  if (type == "header") return read_header(line);
  if (type == "target") return read_target(line);
  if (type == "kernel") return read_kernel(line);
  if (type == "winner") return read_filed<Winner>(line);
  if (type == "search") return read_filed<StoredSearch>(line);
  if (type == "trial") return read_filed<StoredTrial>(line);
  if (type == "end") return ExportEnd{line.integer("records")};
  throw InputError(fmt::format("no line has the type '{}'", type));
}

}  // namespace kerntune
