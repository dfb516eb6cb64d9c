// Each file in this folder is one command: its options, the function that runs it, and an add_
// function that declares its flags, help and examples. A command prints its results to standard
// output and all else to standard error, and returns its exit status. A failure that leaves nothing
// to print is thrown.
#pragma once

#include <array>

#include "client/cli/arguments/options.h"

namespace kerntune::cli {

using AddCommand = void(Command root);
AddCommand add_tune, add_warm, add_verify, add_lookup, add_emit, add_explain, add_report,
    add_replay, add_serve, add_worker, add_devices, add_status, add_watch, add_cancel, add_token,
    add_db, add_doctor, add_completion;

// In the order that `kerntune --help` lists them.
inline constexpr std::array kCommands{
    add_tune,   add_warm,   add_verify, add_lookup, add_emit,    add_explain,
    add_report, add_replay, add_serve,  add_worker, add_devices, add_status,
    add_watch,  add_cancel, add_token,  add_db,     add_doctor,  add_completion};

}  // namespace kerntune::cli
