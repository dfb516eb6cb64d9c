#include "worker/runner/candidate.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>

#include "worker/runner/watchdog.h"

namespace kerntune::runner {

Candidate::Candidate(const Open& request) : scratch_bytes_(request.scratch_bytes) {
  // A file in memory needs no cleaning up, and works where /tmp forbids execution. It stays open,
  // since the loader would take another library at the same path for this one.
  const int file = memfd_create("candidate", MFD_CLOEXEC);
  const std::string& bytes = request.library;
  if (file < 0 || write(file, bytes.data(), bytes.size()) != std::ssize(bytes)) {
    throw Error(std::string("cannot hold a candidate in memory: ") + std::strerror(errno));
  }
  void* library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr) entry_ = reinterpret_cast<decltype(entry_)>(dlsym(library, kEntryPoint));
  if (entry_ == nullptr) throw Error(std::string("cannot load a candidate: ") + dlerror());
}

double Candidate::run(Workspace& workspace, Limits limits, int calls) const {
  void** arguments = workspace.pointers();
  void* scratch = workspace.scratch().data();
  const Watch watch(workspace, limits);
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) entry_(arguments, scratch);
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void verify_canaries(const Workspace& workspace) {
  if (const auto trespass = workspace.damaged_canary()) give_up(trespass->kind, trespass->buffer);
}

}  // namespace kerntune::runner
