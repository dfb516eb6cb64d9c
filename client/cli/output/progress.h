#pragma once

#include <cstdint>
#include <functional>
#include <ostream>
#include <string>

namespace kerntune::cli {

struct ProgressState {
  double seconds = 0;   // Since the command began.
  double fraction = 0;  // Of the work, from 0 to 1.
  int64_t trials = 0;
  int kernels_done = 0;
  int kernels = 0;
  std::string detail;  // ASCII.
};

// The width of the terminal on standard error, or 0 if that is a file, a pipe or a dumb terminal.
int terminal_columns();

// Shows how a job is getting on: one redrawn line on a terminal, and elsewhere plain lines that
// grow rarer as the job grows longer. Not thread-safe.
class ProgressDisplay {
 public:
  // `columns` is asked at each update, because terminals are resized. `out` outlives this.
  // `prefix` starts every line that stays.
  ProgressDisplay(std::ostream& out, std::function<int()> columns, std::string prefix = "");
  ~ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  void update(const ProgressState& state);
  // Prints a line that stays.
  void note(const std::string& line);

 private:
  void erase_bar();

  std::ostream& out_;
  std::function<int()> columns_;
  std::string prefix_;
  std::string bar_;  // What is on the screen.
  double next_line_seconds_;
};

}  // namespace kerntune::cli
