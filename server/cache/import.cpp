#include <fmt/format.h>

#include <algorithm>
#include <istream>
#include <map>

#include "db/merge.h"
#include "proto/kernel_bytes.h"
#include "server/cache/export_import.h"
#include "server/cache/export_line.h"
#include "server/cache/possible_time.h"
#include "tuner/kernel/limits.h"

namespace kerntune {
namespace {

constexpr size_t kMaxLineBytes = 2 * kMaxFileBytes;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kTruncated = "the export is truncated";

// Gives the lines that are not blank, and counts all of them.
class LineReader {
 public:
  explicit LineReader(std::istream& in) : in_(in) {}

  std::optional<std::string_view> next() {
    while (!at_end_ && read_line()) {
      if (line_.starts_with("\xff\xfe") || line_.starts_with("\xfe\xff") || line_.find('\0') < 2) {
        throw InputError("this is not UTF-8; if it is UTF-16, save it as UTF-8");
      }
      if (line_.starts_with("\x1f\x8b")) throw InputError("this is compressed; gunzip it first");
      std::string_view text = line_;
      // On any line, since exports are joined end to end.
      if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
      if (text.find_first_not_of(" \t") != std::string_view::npos) return text;
    }
    return std::nullopt;
  }

  int64_t number() const { return std::max<int64_t>(number_, 1); }
  // Whether the input ended before the last line's line break.
  bool at_end() const { return at_end_; }

 private:
  // Unlike std::getline, this gives up on a line that has no end.
  bool read_line() {
    constexpr int kEnd = std::char_traits<char>::eof();
    std::streambuf& input = *in_.rdbuf();
    if (input.sgetc() == kEnd) return false;
    ++number_;
    line_.clear();
    int c = input.sbumpc();
    for (; c != kEnd && c != '\n' && c != '\r'; c = input.sbumpc()) {
      if (line_.size() == kMaxLineBytes) {
        throw InputError(fmt::format("the line is longer than {} MiB", kMaxLineBytes >> 20));
      }
      line_ += static_cast<char>(c);
    }
    if (c == '\r' && input.sgetc() == '\n') input.sbumpc();
    at_end_ = c == kEnd;
    return true;
  }

  std::istream& in_;
  std::string line_;
  int64_t number_ = 0;
  bool at_end_ = false;
};

// Checks lines, and files what they hold in a temporary store.
class Importer {
 public:
  // `known` are the targets of the database, whose limits count for more than a file's.
  Importer(Store& staged, const std::vector<StoredTarget>& known) : staged_(staged) {
    for (const StoredTarget& stored : known)
      known_limits_[target_key(stored.target)] = stored.target.limits;
  }

  void take(ExportLine line) {
    const bool is_header = std::holds_alternative<ExportHeader>(line);
    if (is_header && open_)
      throw InputError(fmt::format("{}: another begins before its 'end' line", kTruncated));
    if (!is_header && !open_) throw InputError("an export must begin with its 'header' line");
    std::visit([this](auto& value) { add(std::move(value)); }, line);
    records_ = is_header ? 0 : records_ + 1;
  }

  bool within_export() const { return open_; }

  ImportReport finish() const {
    if (open_) throw InputError(fmt::format("{}: its 'end' line is missing", kTruncated));
    if (!began_) throw InputError(fmt::format("{}: it is empty", kTruncated));
    return report_;
  }

 private:
  void add(ExportHeader /*header*/) { began_ = open_ = true; }

  void add(ExportEnd end) {
    if (end.records != records_) {
      throw InputError(
          fmt::format("the export should hold {} records, but holds {}; lines were lost or added",
                      end.records, records_));
    }
    open_ = false;
  }

  void add(StoredTarget stored) {
    const std::string key = target_key(stored.target);
    if (const auto known = known_limits_.find(key); known != known_limits_.end())
      stored.target.limits = known->second;
    if (targets_.emplace(key, stored.target).second) staged_.add_target(stored);
  }

  void add(Tunable kernel) {
    kernel_key_ = kernel->key();
    kernel_ = std::move(kernel);
    staged_.add_kernel({kernel_key_, kernel_->name(), kernel_bytes(kernel_), kernel_->likeness()});
  }

  void add(Filed<Winner> line) {
    ++report_.read.winners;
    Winner& winner = line.record;
    // Its time is not that of the code made here, so even a newer generator's winner is stale.
    if (winner.generator > kGeneratorVersion) winner.generator = kGeneratorVersion - 1;
    if (!admit(line.key, winner.generator, winner.score)) return;
    const std::optional<Winner> holder = staged_.winner(line.key);
    if (holder && !outranks(winner, *holder)) return;
    // A stale one gets its code when it is served.
    if (!winner.stale()) {
      winner.program = kernel_->program(select(line.key), winner.score.candidate.schedule);
    }
    staged_.set_winner(line.key, winner);
  }

  void add(Filed<StoredSearch> line) {
    ++report_.read.searches;
    if (admit(line.key, line.record.generator, line.record.best))
      staged_.add_search(line.key, line.record);
  }

  void add(Filed<StoredTrial> line) {
    ++report_.read.trials;
    StoredTrial& trial = line.record;
    if (admit(line.key, trial.generator, trial.candidate, trial.measurement.time_ms))
      staged_.add_trial(line.key, trial);
  }

  bool admit(const CacheKey& key, int generator, Score& score) {
    if (!is_possible(score.baseline_ms, select(key))) score.baseline_ms = 0;
    return admit(key, generator, score.candidate, score.time_ms);
  }

  // Whether to keep a record. An older generator's history is kept, as its own database keeps it.
  bool admit(const CacheKey& key, int generator, Candidate& candidate, double time_ms) {
    const Target& target = select(key);
    bool is_understood = generator <= kGeneratorVersion;
    try {
      if (is_understood) candidate = kernel_->checked(target, candidate);
    } catch (const InputError&) {
      if (generator == kGeneratorVersion) throw;
      is_understood = false;
    }
    if (is_understood && is_possible(time_ms, target)) return true;
    ++(is_understood ? report_.impossible : report_.skipped);
    return false;
  }

  // 0 stands for no time.
  bool is_possible(double time_ms, const Target& target) const {
    return time_ms == 0 || why_impossible(time_ms, kernel_, target).empty();
  }

  // Makes the key's kernel the current one, and returns its target.
  const Target& select(const CacheKey& key) {
    const auto undeclared = [](std::string_view what, const std::string& name) {
      return InputError(fmt::format("no earlier line holds the {} '{}'", what, name));
    };
    if (kernel_key_.empty() || key.kernel != kernel_key_) {
      const std::optional<StoredKernel> stored = staged_.kernel(key.kernel);
      if (!stored) throw undeclared("kernel", key.kernel);
      kernel_ = kernel_from_bytes(stored->definition);
      kernel_key_ = key.kernel;
    }
    const auto target = targets_.find(key.target);
    if (target == targets_.end()) throw undeclared("target", key.target);
    return target->second;
  }

  Store& staged_;
  std::map<std::string, DeviceLimits> known_limits_;
  std::map<std::string, Target> targets_;
  Tunable kernel_;  // Records mostly follow their kernel, so only the latest is kept in memory.
  std::string kernel_key_;
  bool began_ = false;
  bool open_ = false;  // Between a header and its end.
  int64_t records_ = 0;
  ImportReport report_;
};

ImportReport read_all(std::istream& in, const std::string& name, Importer importer) {
  LineReader lines(in);
  const auto parse = [&](std::string_view text) {
    try {
      return parse_export_line(text);
    } catch (const InputError& error) {
      if (!lines.at_end()) throw;
      const std::string_view verdict =
          importer.within_export() ? kTruncated : "the export is truncated or is none";
      throw InputError(fmt::format("{}: {}", verdict, error.what()));
    }
  };
  try {
    while (const std::optional<std::string_view> text = lines.next()) importer.take(parse(*text));
    return importer.finish();
  } catch (const InputError& error) {
    throw InputError(
        fmt::format("{}:{}: {}\nnothing was imported", name, lines.number(), error.what()));
  } catch (const std::ios_base::failure& error) {
    throw Error(fmt::format("cannot read {}: {}", name, error.code().message()));
  }
}

}  // namespace

ImportReport import_results(const std::string& db_path, std::istream& in, const std::string& name,
                            const ImportOptions& options) {
  const std::vector<StoredTarget> known = Store(db_path, Access::read_only).targets();
  Store staged = temporary_store();
  ImportReport report;
  {
    Transaction transaction = staged.transaction();
    report = read_all(in, name, Importer(staged, known));
    transaction.commit();
  }
  const Merged merged = merge_into(db_path, std::move(staged), options.patience_seconds);
  report.added = merged.added;
  report.banned = merged.banned;
  return report;
}

}  // namespace kerntune
