#include <fmt/format.h>

#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"

namespace kerntune::cli {
namespace {

struct CancelOptions {
  std::string job;
  StoreOptions store;
};

int run_cancel(const CancelOptions& options) {
  require_daemon(options.store, "cancel");
  connect_to_daemon(options.store)->cancel(options.job);
  std::cerr << fmt::format("job {} has ended; what it measured is stored\n", options.job);
  return kExitDone;
}

}  // namespace

void add_cancel(Command root) {
  const auto options = std::make_shared<CancelOptions>();
  root.add("cancel", "Stop a daemon's job, keeping what it has found", run_cancel, options)
      .operand("JOB", "The id that `tune --detach` or `status` printed", options->job)
      .with(server_options, options->store)
      .examples({"JOB --server " + kDefaultAddress});
}

}  // namespace kerntune::cli
