#pragma once

#include <functional>
#include <string>
#include <vector>

#include "client/cli/arguments/options.h"

namespace kerntune::cli {

struct Invocation {
  // One of commands.h, or a function that prints help or the version.
  std::function<int(const Options&)> run;
  Options options;
};

// Reads the arguments after the program's name, and the KERNTUNE_ variables. Opens no file.
// Throws InputError for bad usage.
Invocation parse_command_line(std::vector<std::string> arguments);

}  // namespace kerntune::cli
