#include <fmt/format.h>

#include <ostream>
#include <set>

#include "db/store.h"
#include "proto/kernel_bytes.h"
#include "server/export_line.h"
#include "server/transfer.h"

namespace kerntune {
namespace {

class Exporter {
 public:
  Exporter(Store& store, std::ostream& out, const ExportOptions& options)
      : store_(store), out_(out), options_(options) {}

  ResultCounts run() {
    write(ExportHeader{});
    records_ = 0;
    write_targets();
    Query keys = store_.connection().query(fmt::format(
        "SELECT kernels.key, targets.key FROM ({}) CROSS JOIN kernels ON kernels.id = kernel_id "
        "CROSS JOIN targets ON targets.id = target_id",
        subjects()));
    for (std::string last_kernel; keys.next();) {
      const CacheKey key{keys.text(), keys.text()};
      if (key.kernel != last_kernel) write_kernel(key.kernel);
      last_kernel = key.kernel;
      write_results(key);
    }
    write(ExportEnd{records_});
    out_.flush();
    check_stream();
    return counts_;
  }

 private:
  // The SQL for the pairs of a kernel and a target that have something to export.
  std::string subjects() const {
    return fmt::format("SELECT kernel_id, target_id FROM winners{}{} ORDER BY 1, 2",
                       options_.searches ? " UNION SELECT kernel_id, target_id FROM searches" : "",
                       options_.trials ? " UNION SELECT kernel_id, target_id FROM trials" : "");
  }

  // The most recently seen comes last, and so stays that among them after an import.
  void write_targets() {
    std::set<std::string> used;
    Query keys = store_.connection().query(fmt::format(
        "SELECT key FROM targets WHERE id IN (SELECT target_id FROM ({}))", subjects()));
    while (keys.next()) used.insert(keys.text());
    std::vector<StoredTarget> targets = store_.targets();
    for (; !targets.empty(); targets.pop_back()) {
      if (used.contains(target_key(targets.back().target))) write(targets.back());
    }
  }

  void write_kernel(const std::string& key) {
    try {
      write(kernel_from_bytes(store_.kernel(key).value_or(StoredKernel{}).definition));
    } catch (const InputError& error) {
      throw DatabaseError(store_.connection().path(),
                          fmt::format("is corrupt: kernel {}: {}", key, error.what()));
    }
  }

  void write_results(const CacheKey& key) {
    if (std::optional<Winner> winner = store_.winner(key)) {
      write(Filed<Winner>{key, std::move(*winner)});
      ++counts_.winners;
    }
    if (options_.searches) counts_.searches += write_all(key, store_.searches(key));
    if (options_.trials) counts_.trials += write_all(key, store_.trials(key));
  }

  template <typename Record>
  int64_t write_all(const CacheKey& key, const std::vector<Record>& records) {
    for (const Record& record : records) write(Filed<Record>{key, record});
    return std::ssize(records);
  }

  void write(const ExportLine& line) {
    out_ << print_export_line(line) << '\n';
    check_stream();
    ++records_;
  }

  void check_stream() const {
    if (!out_) throw Error("cannot write the export: the disk is full, or the output is closed");
  }

  Store& store_;
  std::ostream& out_;
  ExportOptions options_;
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
