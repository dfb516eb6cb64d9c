#include "client/cli/input/recording.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>

#include "client/cli/input/files.h"
#include "tuner/base/error.h"
#include "tuner/base/printable.h"
#include "tuner/base/text.h"

namespace kerntune::cli {
namespace {

using SortedJson = nlohmann::json;

constexpr size_t kMostBytes = size_t{1} << 30;
// Other values are numbered from far below any real size or flag.
constexpr int64_t kFirstNumber = -(int64_t{1} << 40);

// The values of a knob that has fractions are scaled, which keeps their order and ratios.
constexpr double kFractionScale = 1 << 20;

// zlib passes a plain file through.
std::string unzipped(const std::string& path) {
  if (!std::filesystem::is_fifo(path)) open_input(path);  // For its clear errors.
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) throw InputError(fmt::format("cannot open {}", path));
  std::string text;
  std::array<char, 1 << 16> block{};
  for (int size = 0; (size = gzread(file.get(), block.data(), block.size())) > 0;) {
    text.append(block.data(), size);
    if (text.size() > kMostBytes) throw InputError(path + ": holds over 1 GiB");
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status != Z_OK) throw InputError(path + ": the gzip data is damaged or cut short");
  return text;
}

// Python writes NaN and Infinity bare. They become strings of the same length, so places still
// hold.
void quote_non_numbers(std::string& text) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (text[at] == 'N' || text[at] == 'I') {
      const std::string_view word = text[at] == 'N' ? "NaN" : "Infinity";
      if (text.compare(at, word.size(), word) != 0) continue;
      text[at > 0 && text[at - 1] == '-' ? at - 1 : at] = '"';
      at += word.size() - 1;
      text[at] = '"';
    }
  }
}

SortedJson parse(std::string text, const std::string& path) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw InputError(path + ":1:1: this is UTF-16; save it as UTF-8");
  }
  // Kernel Tuner leaves the file open after a comma until its run ends.
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  if (text.ends_with(',')) text.replace(text.size() - 1, 1, "}}");
  quote_non_numbers(text);
  try {
    return SortedJson::parse(text);
  } catch (const SortedJson::parse_error& error) {
    const std::string_view before = std::string_view(text).substr(0, error.byte - 1);
    throw InputError(fmt::format(
        "{}:{}:{}: {}", path, std::ranges::count(before, '\n') + 1,
        before.size() - before.rfind('\n'),
        before.size() == text.size() ? "the JSON ends too soon" : "this is not valid JSON"));
  } catch (const SortedJson::out_of_range&) {
    throw InputError(path + ": holds a number that is out of range");
  }
}

// A number, bare or in quotes.
std::optional<double> number_in(const SortedJson& value) {
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) return std::nullopt;
  const SortedJson inner =
      SortedJson::parse(value.get<std::string>(), nullptr, /*allow_exceptions=*/false);
  return inner.is_number() ? std::optional(inner.get<double>()) : std::nullopt;
}

bool has_fraction(const SortedJson& value) {
  return value.is_number_float() && value != std::trunc(value.get<double>());
}

const SortedJson& object_in(const SortedJson& file, const char* name) {
  const auto member = file.find(name);
  if (member != file.end() && member->is_object() && !member->empty()) return *member;
  throw InputError(
      fmt::format("a Kernel Tuner cache file has an object \"{}\" that is not empty", name));
}

// One configuration, in either format.
struct Row {
  std::string key;
  std::vector<std::pair<std::string, const SortedJson*>> config{};
  std::optional<double> value{};  // Of the objective.
};

const SortedJson& field_of(const SortedJson& row, const std::string& name, const std::string& key) {
  const auto found = row.find(name);
  if (found != row.end()) return *found;
  throw InputError(fmt::format(R"("{}" has no value for "{}")", key, name));
}

// Empty if the object lacks it, or it is not text.
std::string text_in(const SortedJson& object, const char* name) {
  const auto found = object.find(name);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

std::vector<Row> cache_rows(const SortedJson& file, std::string& objective) {
  objective = text_in(file, "objective");
  if (objective.empty()) objective = "time";
  const SortedJson& knobs = object_in(file, "tune_params");
  std::vector<Row> rows;
  for (const auto& entry : object_in(file, "cache").items()) {
    Row& row = rows.emplace_back(Row{entry.key()});
    for (const auto& knob : knobs.items()) {
      row.config.emplace_back(knob.key(), &field_of(entry.value(), knob.key(), row.key));
    }
    // A failure has its cause in place of a time, and may have no other figure.
    const bool has_failed = entry.value().contains("__error__") ||
                            (entry.value().contains("time") && !number_in(entry.value()["time"]));
    if (!has_failed) row.value = number_in(field_of(entry.value(), objective, row.key));
  }
  return rows;
}

double milliseconds_in(std::string unit) {
  std::ranges::transform(unit, unit.begin(), [](unsigned char c) { return std::tolower(c); });
  if (unit == "s" || unit == "seconds") return 1e3;
  if (unit == "us" || unit == "microseconds") return 1e-3;
  return unit == "ns" || unit == "nanoseconds" ? 1e-6 : 1;
}

std::vector<Row> t4_rows(const SortedJson& file, std::string& objective) {
  const SortedJson& results = file["results"];
  if (!results.is_array() || results.empty())
    throw InputError(R"(a T4 file has a list "results" that is not empty)");
  const SortedJson named =
      results[0].is_object() ? results[0].value("objectives", SortedJson::array()) : nullptr;
  objective = named.is_array() && !named.empty() && named[0].is_string()
                  ? named[0].get<std::string>()
                  : "time";
  const std::string unit = text_in(file.value("metadata", SortedJson::object()), "timeunit");
  std::vector<Row> rows;
  for (const SortedJson& result : results) {
    const std::string place = fmt::format("results[{}]", rows.size());
    Row& row = rows.emplace_back();
    const SortedJson& config = field_of(result, "configuration", place);
    for (const auto& knob : field_of(results[0], "configuration", place).items()) {
      const SortedJson& value = field_of(config, knob.key(), place);
      row.key += (row.config.empty() ? "" : ",") + knob.key() + '=' +
                 (value.is_string() ? value.get<std::string>() : value.dump());
      row.config.emplace_back(knob.key(), &value);
    }
    if (const std::string invalidity = text_in(result, "invalidity");
        !invalidity.empty() && invalidity != "correct")
      continue;
    for (const SortedJson& measured : field_of(result, "measurements", place)) {
      if (text_in(measured, "name") != objective) continue;
      row.value = number_in(field_of(measured, "value", place));
      const std::string own = text_in(measured, "unit");
      if (row.value && objective == "time") *row.value *= milliseconds_in(own.empty() ? unit : own);
    }
  }
  return rows;
}

bool is_maximised(const SortedJson& file, const std::string& objective, std::optional<bool> given) {
  constexpr std::array<std::string_view, 5> kLower{"time", "duration", "energy", "cost", "loss"};
  constexpr std::array<std::string_view, 5> kHigher{"score", "fitness", "/s", "/W", "/J"};
  const auto is_it = [&](std::string_view ending) { return has_suffix(objective, ending); };
  if (const auto said = file.find("objective_higher_is_better");
      said != file.end() && said->is_boolean())
    return *said;
  if (given && objective != "time") return *given;
  if (std::ranges::any_of(kLower, is_it)) return false;
  if (std::ranges::any_of(kHigher, is_it)) return true;
  throw InputError(
      fmt::format(R"(its objective is "{}"; say which way is better with --goal max or --goal min)",
                  objective));
}

// Strategies minimise a positive cost, and go by its ratios. Values of either sign have no ratios,
// so the best then costs 1 and the worst 2.
void turn_into_costs(PastSearch& trials, bool maximises) {
  double low = INFINITY;
  double high = -INFINITY;
  for (const PastTrial& trial : trials) {
    low = std::min(low, trial.time_ms.value_or(low));
    high = std::max(high, trial.time_ms.value_or(high));
  }
  for (PastTrial& trial : trials) {
    if (!trial.time_ms) continue;
    double& value = *trial.time_ms;
    if (low > 0) {
      value = maximises ? 1 / value : value;
    } else {
      value = 1 + (high > low ? (maximises ? high - value : value - low) / (high - low) : 0);
    }
  }
}

}  // namespace

Recording RecordingReader::read(const std::string& path) {
  const SortedJson file = parse(unzipped(path), path);
  Recording recording;
  std::vector<Row> rows;
  bool maximises = false;
  try {
    rows = (file.contains("results") ? t4_rows : cache_rows)(file, recording.objective);
    maximises = is_maximised(file, recording.objective, maximises_);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path, printable(error.what())));
  }
  std::set<std::string> fractional;
  for (const Row& row : rows) {
    for (const auto& [knob, value] : row.config) {
      if (has_fraction(*value)) fractional.insert(knob);
    }
  }
  for (const Row& row : rows) {
    PastTrial& trial = recording.trials.emplace_back();
    for (const auto& [knob, value] : row.config) {
      std::optional<double> number = number_in(*value);
      if (number && fractional.contains(knob)) number = std::round(*number * kFractionScale);
      if (number && *number == std::trunc(*number) && std::abs(*number) < -0.5 * kFirstNumber) {
        trial.config[knob] = static_cast<int64_t>(*number);
      } else {
        auto& numbers = numbers_[knob];
        trial.config[knob] =
            numbers.emplace(value->dump(), kFirstNumber + std::ssize(numbers)).first->second;
      }
    }
    // Older files mark a failure with 1e20.
    const double value = row.value.value_or(NAN);
    if (std::abs(value) < 1e20 && (value > 0 || recording.objective != "time"))
      trial.time_ms = value;
    recording.keys.push_back(row.key);
    recording.values.push_back(value);
  }
  turn_into_costs(recording.trials, maximises);
  return recording;
}

}  // namespace kerntune::cli
