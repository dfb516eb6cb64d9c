// What goes to standard error. All functions are thread-safe.
#pragma once

#include <string_view>

#include "client/cli/arguments/options.h"
#include "server/farm/log.h"

namespace kerntune::cli {

// "error: message". A message that starts with `file:line:column: error:` is printed as it is, so
// that editors can jump there.
void print_error(std::string_view message);
// "warning: message", on one line.
void print_warning(std::string_view message);

// The log is the time-stamped record that a server and a worker keep. It is for daemons: inside a
// command, the same parts report to the user through the job.
void silence_log();
Log start_log(LogFormat format);

}  // namespace kerntune::cli
