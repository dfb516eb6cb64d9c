// Options that several commands share, for Command::with().
#pragma once

#include "client/cli/arguments/parser.h"

namespace kerntune::cli {

// FILE..., --kernel and --set.
void kernel_options(Command& command);
// The same, where FILE may be left out.
void optional_kernel_options(Command& command);
// --server, and how to prove who is at either end.
void server_options(Command& command);
void db_option(Command& command);
void device_option(Command& command);
// Where results are kept, and for which target.
void result_options(Command& command);
// For a command that follows a job.
void reconnect_option(Command& command);
// For a command that submits one.
void job_options(Command& command);
// The limits and strategy of a search.
void search_options(Command& command);
void strategy_options(Command& command);
void space_option(Command& command);
void schedule_option(Command& command);
void log_option(Command& command);

}  // namespace kerntune::cli
