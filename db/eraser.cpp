#include "db/eraser.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <chrono>
#include <thread>

#include "tuner/render/program.h"

namespace kerntune {
namespace {

constexpr int kRowsPerStep = 1000;
constexpr int kPagesPerStep = 1000;

// SQLite has no queue of writers. Those that wait try again now and then, so the lock has to be
// free for a good share of the time.
template <typename Step>
void run_and_give_way(const Step& step) {
  const auto start = std::chrono::steady_clock::now();
  step();
  std::this_thread::sleep_for(std::chrono::steady_clock::now() - start);
}

std::string condition_of(const RowFilter& filter) {
  std::string sql =
      fmt::format("created < {} AND generator < {}", filter.created_before, filter.generator_below);
  // The plus keeps SQLite to the order of the rowids.
  if (filter.target_ids)
    sql += fmt::format(" AND +target_id IN ({})", fmt::join(*filter.target_ids, ","));
  if (filter.spare_wrong_results) {
    sql += fmt::format(" AND NOT (outcome = 'wrong_result' AND generator = {})", kGeneratorVersion);
  }
  return sql;
}

}  // namespace

int64_t count_rows(Connection& connection, std::string_view table, const RowFilter& filter) {
  return connection.integer(
      fmt::format("SELECT count(*) FROM {} WHERE {}", table, condition_of(filter)));
}

int64_t erase_rows(Connection& connection, std::string_view table, const RowFilter& filter) {
  const std::string erase = fmt::format("DELETE FROM {} WHERE rowid > ? AND rowid <= ? AND {}",
                                        table, condition_of(filter));
  const int64_t last = connection.integer(fmt::format("SELECT max(rowid) FROM {}", table));
  int64_t erased = 0;
  for (int64_t done = connection.integer(fmt::format("SELECT min(rowid) - 1 FROM {}", table));
       done < last; done += kRowsPerStep) {
    run_and_give_way([&] { connection.execute(erase, done, std::min(done + kRowsPerStep, last)); });
    erased += connection.changes();
  }
  return erased;
}

void erase_unused_subjects(Connection connection) {
  // In this mode a write needs the file to itself, and every open connection has a share in it.
  // Checking foreign keys would scan the trials once for each target, and prove nothing new.
  connection.set_patience(0);
  connection.execute_script("PRAGMA locking_mode = EXCLUSIVE; PRAGMA foreign_keys = OFF");
  try {
    Transaction transaction(connection);
    for (const std::string_view subject : {"kernel", "target"}) {
      connection.execute(fmt::format(
          "DELETE FROM {0}s WHERE id NOT IN (SELECT {0}_id FROM winners) "
          "AND id NOT IN (SELECT {0}_id FROM searches) AND id NOT IN (SELECT {0}_id FROM trials) "
          "AND id NOT IN (SELECT {0}_id FROM deposed)",
          subject));
    }
    transaction.commit();
  } catch (const DatabaseLocked&) {
    return;  // They stay until a later pruning.
  }
}

void shrink_file(Connection& connection) {
  const int64_t free_pages = connection.integer("PRAGMA freelist_count");
  for (int64_t cut = 0; cut < free_pages; cut += kPagesPerStep) {
    run_and_give_way([&] {
      connection.execute_script(fmt::format("PRAGMA incremental_vacuum({})", kPagesPerStep));
    });
  }
  // The file only gets shorter when the log is moved into it.
  connection.checkpoint();
}

int64_t database_bytes(Connection& connection) {
  return connection.integer("PRAGMA page_count") * connection.integer("PRAGMA page_size");
}

}  // namespace kerntune
