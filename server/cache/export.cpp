#include <fmt/format.h>

#include <map>
#include <ostream>
#include <set>
#include <utility>

#include "db/store.h"
#include "server/cache/catalog.h"
#include "server/cache/export_import.h"
#include "server/cache/export_line.h"
#include "tuner/base/printable.h"
#include "tuner/kernel/limits.h"

namespace kerntune {
namespace {

class Exporter {
 public:
  Exporter(Store& store, std::ostream& out, const ExportOptions& options)
      : store_(store), out_(out), options_(options) {}

  ResultCounts run() {
    write(print_export_line(ExportHeader{}));
    records_ = 0;
    write_targets();
    Query keys = store_.connection().query(fmt::format(
        "SELECT kernels.key, targets.key FROM ({}) CROSS JOIN kernels ON kernels.id = kernel_id "
        "CROSS JOIN targets ON targets.id = target_id",
        subjects()));
    Tunable kernel;
    for (std::string last_kernel; keys.next();) {
      const CacheKey key{keys.text(), keys.text()};
      if (!targets_.contains(key.target)) continue;
      if (std::exchange(last_kernel, key.kernel) != key.kernel) {
        kernel = load_kernel(key.kernel, store_);
        write(print_export_line(kernel));
      }
      write_results(key, kernel);
    }
    write(print_export_line(ExportEnd{records_}));
    out_.flush();
    check_stream();
    return counts_;
  }

 private:
  struct ExportedTarget {
    std::string key;
    Target target;
  };

  // The SQL for the pairs of a kernel and a target that have something to export.
  std::string subjects() const {
    return fmt::format(
        "SELECT kernel_id, target_id FROM winners UNION SELECT kernel_id, target_id FROM "
        "searches{} ORDER BY 1, 2",
        options_.trials ? " UNION SELECT kernel_id, target_id FROM trials" : "");
  }

  // The most recently seen comes last, and so stays that among them after an import.
  void write_targets() {
    std::set<std::string> used;
    Query keys = store_.connection().query(fmt::format(
        "SELECT key FROM targets WHERE id IN (SELECT target_id FROM ({}))", subjects()));
    while (keys.next()) used.insert(keys.text());
    for (std::vector<StoredTarget> all = store_.targets(); !all.empty(); all.pop_back()) {
      StoredTarget& stored = all.back();
      const std::string key = target_key(stored.target);
      if (!used.contains(key)) continue;
      // Earlier releases stored any name that a worker gave. This changes the key of such a target.
      for (std::string* label :
           {&stored.target.model, &stored.target.compiler, &stored.target.driver}) {
        *label = printable(*label);
        while (label->size() > kMaxNameLength || printable(*label) != *label) label->pop_back();
      }
      const std::string what =
          fmt::format("the target {}, with its results", describe(stored.target));
      if (write_if_sound(stored, what, [] {})) {
        targets_[key] = {target_key(stored.target), stored.target};
      }
    }
  }

  void write_results(const CacheKey& key, const Tunable& kernel) {
    const ExportedTarget& on = targets_.at(key.target);
    const auto write_record = [&](const auto& record, const Candidate& candidate) {
      const auto check = [&] {
        if (record.generator == kGeneratorVersion) kernel->checked(on.target, candidate);
      };
      using Record = std::decay_t<decltype(record)>;
      return write_if_sound(Filed<Record>{{key.kernel, on.key}, record},
                            "a result of " + kernel->name(), check);
    };
    if (const std::optional<Winner> winner = store_.winner(key)) {
      counts_.winners += write_record(*winner, winner->score.candidate);
    }
    for (const auto& search : store_.searches(key)) {
      counts_.searches += write_record(search, search.best.candidate);
    }
    for (const auto& trial : options_.trials ? store_.trials(key) : std::vector<StoredTrial>{}) {
      counts_.trials += write_record(trial, trial.candidate);
    }
  }

  // One line that an import refuses would cost it all the others. `check` throws InputError.
  bool write_if_sound(const ExportLine& line, const std::string& what,
                      const std::function<void()>& check) {
    const std::string text = print_export_line(line);
    try {
      parse_export_line(text);
      check();
    } catch (const InputError& error) {
      options_.warn(fmt::format("left out {}: {}", what, error.what()));
      return false;
    }
    write(text);
    return true;
  }

  void write(const std::string& line) {
    out_ << line << '\n';
    check_stream();
    ++records_;
  }

  void check_stream() const {
    if (!out_) throw Error("cannot write the export: the disk is full, or the output is closed");
  }

  Store& store_;
  std::ostream& out_;
  ExportOptions options_;
  std::map<std::string, ExportedTarget> targets_;  // By their stored keys.
  int64_t records_ = 0;
  ResultCounts counts_;
};

}  // namespace

ResultCounts export_results(const std::string& db_path, std::ostream& out,
                            const ExportOptions& options) {
  Store store(open_existing_database(db_path, Access::read_only));
  const Transaction snapshot(store.connection(), Transaction::Kind::read);
  return Exporter(store, out, options).run();
}

}  // namespace kerntune
