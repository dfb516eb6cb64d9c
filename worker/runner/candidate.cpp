#include "worker/runner/candidate.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

namespace kerntune::runner {

Candidate::Candidate(const Open& request) : program(request.program) {
  // A file in memory needs no cleaning up, and works where /tmp forbids execution. It stays open,
  // since the loader would take another library at the same path for this one.
  const int file = memfd_create("candidate", MFD_CLOEXEC);
  const std::string& bytes = request.library;
  if (file < 0 || write(file, bytes.data(), bytes.size()) != std::ssize(bytes)) {
    throw Error(std::string("cannot hold a candidate in memory: ") + std::strerror(errno));
  }
  void* library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr) entry = reinterpret_cast<Entry>(dlsym(library, kEntryPoint));
  if (entry == nullptr) throw Error(std::string("cannot load a candidate: ") + dlerror());
  prepare = reinterpret_cast<Entry>(dlsym(library, kPrepareEntryPoint));
}

}  // namespace kerntune::runner
