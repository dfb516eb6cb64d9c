#include "tests/integration/farm/farm.h"

#include <sqlite3.h>

#include <algorithm>

namespace kerntune::testing {

Database::Database(const std::string& path, bool writable) : handle_(nullptr, sqlite3_close) {
  sqlite3* handle = nullptr;
  sqlite3_open_v2(path.c_str(), &handle, writable ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY,
                  nullptr);
  handle_.reset(handle);
  sqlite3_busy_timeout(handle, 60'000);
}

Rows Database::query(const std::string& sql) const {
  Rows rows;
  const auto add_row = [](void* into, int /*columns*/, char** values, char** /*names*/) {
    static_cast<Rows*>(into)->emplace_back(values[0] == nullptr ? "" : values[0]);
    return 0;
  };
  if (sqlite3_exec(handle_.get(), sql.c_str(), add_row, &rows, nullptr) != SQLITE_OK) {
    throw std::runtime_error(sql + ": " + sqlite3_errmsg(handle_.get()));
  }
  return rows;
}

Rows Database::trials() const {
  return query(
      "SELECT kernel_id || ' ' || target_id || ' ' || schedule FROM trials WHERE phase != 'race' "
      "ORDER BY id");
}

Rows Database::faults() const {
  return query(
      "SELECT outcome || ': ' || message FROM trials WHERE outcome NOT IN ('ok', 'too_slow')");
}

bool has_repeats(Rows rows) {
  std::ranges::sort(rows);
  return std::ranges::adjacent_find(rows) != rows.end();
}

void Farm::restart() {
  daemon_.reset();
  // Unlike a port, a path cannot be taken by a stranger in between.
  daemon_ = std::make_unique<Daemon>(*this, options_, "unix:" + file("socket"));
}

std::string Farm::submit(const Arguments& options) const {
  return result(*this, Arguments{"tune", "gemm.kern", "--device", "cpu", "--detach"} + options)
      .at("job");
}

Json Farm::job(const std::string& id) const {
  const Json status = result(*this, {"status"});
  for (const Json& job : status.at("jobs")) {
    if (job.at("id") == id) return job;
  }
  throw std::runtime_error("job " + id + " is not in " + status.dump());
}

void wrap_compiler(Sandbox& sandbox, const std::string& commands) {
  const std::string path =
      sandbox.write("compiler", "#!/bin/sh\n" + commands + "\nexec cc \"$@\"\n");
  std::filesystem::permissions(path, std::filesystem::perms::owner_all);
  sandbox.environment["KERNTUNE_CC"] = path;
}

void CompileGate::install(Sandbox& sandbox) {
  // `dd` marks the gate as reached without making it anew.
  wrap_compiler(
      sandbox,
      R"(while [ "$1" != -v ] && echo here | dd of=gate conv=nocreat,notrunc 2>/dev/null; do sleep 0.05; done)");
}

CompileGate::~CompileGate() {
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

}  // namespace kerntune::testing
