// kerntune-runner: runs candidates and GPU drivers for a worker, so that a crash or a hang costs
// only this process.
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <exception>

#include "worker/runner/session.h"
#include "worker/runner/watchdog.h"

namespace kerntune::runner {
namespace {

// It ends without destructors, which could wait for a broken device.
[[noreturn]] void serve() {
  Session session;
  try {
    install_watchdog();
    Message request;
    while (receive_message(kSocket, request) &&
           send_message(kSocket, Kind::done, session.answer(request))) {
    }
  } catch (const CandidateFault& fault) {
    send_message(kSocket, fault.kind(), fault.what());
  } catch (const GpuError& error) {
    const bool full = error.cause() == GpuError::Cause::out_of_memory;
    send_message(kSocket, full ? Kind::out_of_memory : Kind::machine_error, error.what());
  } catch (const std::exception& error) {
    send_message(kSocket, Kind::machine_error, error.what());
  }
  _exit(0);
}

}  // namespace
}  // namespace kerntune::runner

int main() {
  struct stat socket {};
  if (fstat(kerntune::runner::kSocket, &socket) == 0 && S_ISSOCK(socket.st_mode)) {
    kerntune::runner::serve();
  }
  std::fputs("kerntune-runner is started by kerntune, and is not for use by hand.\n", stderr);
  return 2;
}
