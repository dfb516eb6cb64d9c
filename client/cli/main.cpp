#include <csignal>
#include <exception>
#include <iostream>

#include "client/cli/command_line.h"
#include "client/cli/commands.h"
#include "client/cli/log.h"
#include "tuner/base/error.h"

int main(int argc, char** argv) {
  using namespace kerntune::cli;
  // A limit on the size of files then fails a write as a full disk does, and is reported.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const Invocation invocation = parse_command_line({argv + 1, argv + argc});
    silence_log();
    const int status = invocation.run(invocation.options);
    if (!std::cout.flush()) throw kerntune::Error("cannot write to standard output");
    return status;
  } catch (const kerntune::InputError& error) {
    print_error(error.what());
    return kExitBadInput;
  } catch (const std::exception& error) {
    print_error(error.what());
    return kExitFailed;
  }
}
