// Runs the real program in a folder of its own, with its own database and device locks.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tests/support/temp_dir.h"

namespace kerntune::testing {

using Arguments = std::vector<std::string>;

// C = A * B, with A of 6x20 and B of 20x24. Every Sandbox holds it as gemm.kern.
extern const char* const kGemm;

Arguments operator+(Arguments first, const Arguments& second);

struct Finished {
  int status = 0;  // The exit status, or minus the signal that killed it.
  std::string out;
  std::string err;
};

// Whether `condition` came true within a time that is generous even on a loaded machine.
bool eventually(const std::function<bool()>& condition);

class Sandbox : public TempDir {
 public:
  Sandbox();

  // Runs kerntune to its end.
  Finished run(const Arguments& arguments) const;
  // The same, but throws, with what it printed, unless it exits with 0. Gives its standard output.
  std::string output(const Arguments& arguments) const;

  // All that a program inherits. KERNTUNE_DB is cache.db in this folder, and KERNTUNE_CUDA_DRIVER
  // and OCL_ICD_VENDORS hide any GPU.
  std::map<std::string, std::string> environment;
};

// A program that runs in the background, leading a process group as it would under a shell. The
// destructor kills it.
class Process {
 public:
  Process(const Sandbox& sandbox, const Arguments& arguments,
          const std::string& program = KERNTUNE_BIN_DIR "/kerntune");
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // What it has printed so far.
  std::string out() const { return read_text(logs_.file("out")); }
  std::string err() const { return read_text(logs_.file("err")); }

  pid_t pid() const { return pid_; }
  // Whether it has ended, and wait() would return at once.
  bool has_ended() const;
  // Signals the whole group, as a terminal does.
  void signal(int number) const;
  // Throws if it does not end.
  Finished wait();

 private:
  TempDir logs_;
  pid_t pid_ = 0;
};

// Starts a daemon on daemon.db, and points the sandbox's later commands at it.
struct Daemon {
  explicit Daemon(Sandbox& sandbox, const Arguments& options = {},
                  const std::string& listen = "127.0.0.1:0");

  Process process;
  std::string address;
};

}  // namespace kerntune::testing
