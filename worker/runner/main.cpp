// kerntune-runner: runs candidates for a worker, so that a crash or a hang costs only this process.
#include <sys/stat.h>

#include <cstdio>
#include <exception>

#include "worker/runner/inspection.h"
#include "worker/runner/timing.h"
#include "worker/runner/watchdog.h"

namespace kerntune::runner {
namespace {

void serve() {
  Message request;
  if (!receive_message(kSocket, request)) return;
  Workspace workspace(unpack<Load>(request.payload).arguments);
  Inspector inspector;
  std::vector<Candidate> candidates;
  std::string reply;
  while (send_message(kSocket, Kind::done, reply) && receive_message(kSocket, request)) {
    if (request.header.kind == Kind::open) {
      candidates.emplace_back(unpack<Open>(request.payload));
      reply.clear();
    } else if (request.header.kind == Kind::check) {
      const auto check = unpack<Check>(request.payload);
      reply = pack(inspector.check(candidates.at(check.program), workspace, check));
    } else {
      const auto time = unpack<Time>(request.payload);
      reply = pack(time_candidate(candidates.at(time.program), workspace, time));
    }
  }
}

}  // namespace
}  // namespace kerntune::runner

int main() {
  using namespace kerntune::runner;
  struct stat socket {};
  if (fstat(kSocket, &socket) != 0 || !S_ISSOCK(socket.st_mode)) {
    std::fputs("kerntune-runner is started by kerntune, and is not for use by hand.\n", stderr);
    return 2;
  }
  try {
    install_watchdog();
    serve();
    return 0;
  } catch (const std::exception& error) {
    send_message(kSocket, Kind::machine_error, error.what());
    return 1;
  }
}
