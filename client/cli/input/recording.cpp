#include "client/cli/input/recording.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <nlohmann/json.hpp>
#include <set>

#include "client/cli/input/files.h"
#include "tuner/base/error.h"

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

bool has_fraction(const SortedJson& values) {
  return std::any_of(values.begin(), values.end(), [](const SortedJson& value) {
    return value.is_number_float() && value != std::trunc(value.get<double>());
  });
}

const SortedJson& object_in(const SortedJson& file, const char* name, const std::string& path) {
  const auto member = file.find(name);
  if (member != file.end() && member->is_object() && !member->empty()) return *member;
  throw InputError(fmt::format(
      "{}: a Kernel Tuner cache file has an object \"{}\" that is not empty", path, name));
}

}  // namespace

Recording RecordingReader::read(const std::string& path) {
  const SortedJson file = parse(unzipped(path), path);
  const SortedJson& knobs = object_in(file, "tune_params", path);
  std::set<std::string> fractional;
  for (const auto& knob : knobs.items()) {
    if (has_fraction(knob.value())) fractional.insert(knob.key());
  }
  Recording recording;
  for (const auto& [key, row] : object_in(file, "cache", path).items()) {
    const auto field = [&, &key = key, &row = row](const std::string& name) -> const SortedJson& {
      const auto found = row.find(name);
      if (found != row.end()) return *found;
      throw InputError(fmt::format(R"({}: "{}" has no value for "{}")", path, key, name));
    };
    PastTrial trial;
    for (const auto& knob : knobs.items()) {
      const SortedJson& value = field(knob.key());
      std::optional<double> number = number_in(value);
      if (number && fractional.contains(knob.key())) number = std::round(*number * kFractionScale);
      if (number && *number == std::trunc(*number) && std::abs(*number) < -0.5 * kFirstNumber) {
        trial.config[knob.key()] = static_cast<int64_t>(*number);
      } else {
        auto& numbers = numbers_[knob.key()];
        trial.config[knob.key()] =
            numbers.emplace(value.dump(), kFirstNumber + std::ssize(numbers)).first->second;
      }
    }
    // A failure has its cause in place of a time or, in older files, 1e20.
    const std::optional<double> time_ms = number_in(field("time"));
    if (time_ms && *time_ms > 0 && *time_ms < 1e20) trial.time_ms = time_ms;
    recording.trials.push_back(std::move(trial));
    recording.keys.push_back(key);
  }
  return recording;
}

}  // namespace kerntune::cli
