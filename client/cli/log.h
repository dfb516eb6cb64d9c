// What goes to standard error. All functions are thread-safe.
#pragma once

#include <string_view>

namespace kerntune::cli {

// "error: message". A message that starts with `file:line:column: error:` is printed as it is, so
// that editors can jump there.
void print_error(std::string_view message);

// The log is the time-stamped record that a server and a worker keep. It is for daemons: inside a
// command, the same parts report to the user through the job.
void silence_log();
void start_log();
void log_line(std::string_view line);

}  // namespace kerntune::cli
