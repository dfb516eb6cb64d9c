// A daemon that can be restarted, and a view of its database that does not go through it.
#pragma once

#include <memory>

#include "tests/integration/cli/json_output.h"

struct sqlite3;

namespace kerntune::testing {

using Rows = std::vector<std::string>;

class Database {
 public:
  // Only a writable one may lock the file, or would tidy up after a crash.
  explicit Database(const std::string& path, bool writable = false);
  // The first column of each row. Throws on failure.
  Rows query(const std::string& sql) const;

  // Each measured candidate as "kernel target schedule", oldest first. Races are left out.
  Rows trials() const;
  // The trials that are stored as their candidate's failure.
  Rows faults() const;
  bool is_sound() const { return query("PRAGMA integrity_check") == Rows{"ok"}; }

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

bool has_repeats(Rows rows);

// The sandbox's commands use the daemon.
class Farm : public Sandbox {
 public:
  explicit Farm(Arguments options = {}) : options_(std::move(options)) { restart(); }

  // Kills the daemon if it still runs, and starts another at its address.
  void restart();
  Process& server() { return daemon_->process; }
  Database database() const { return Database(file("daemon.db")); }

  // Gives the id of a detached job on gemm.kern.
  std::string submit(const Arguments& options) const;
  // As `status --json` gives it.
  Json job(const std::string& id) const;

 private:
  Arguments options_;
  std::unique_ptr<Daemon> daemon_;
};

// Makes the sandbox's C compiler a shell script that runs `commands`, and then the real one.
void wrap_compiler(Sandbox& sandbox, const std::string& commands);

// Holds up every compile for as long as it lives.
class CompileGate {
 public:
  // Affects the programs that start from now on.
  static void install(Sandbox& sandbox);

  explicit CompileGate(const Sandbox& sandbox) : path_(sandbox.write("gate", "")) {}
  ~CompileGate();
  CompileGate(const CompileGate&) = delete;
  CompileGate& operator=(const CompileGate&) = delete;

  // Whether a compiler has come to it.
  bool is_reached() const { return !read_text(path_).empty(); }

 private:
  std::string path_;
};

}  // namespace kerntune::testing
