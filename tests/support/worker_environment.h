#pragma once

#include <cstdlib>
#include <optional>
#include <string>

#include "tests/support/temp_dir.h"
#include "tuner/kernel/syntax/parse.h"

namespace kerntune::testing {

// Sets an environment variable until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

// Finds the runner, and keeps the test's device lock apart from everyone else's.
struct WorkerEnvironment {
  TempDir folder;
  ScopedVariable lock_dir{"KERNTUNE_LOCK_DIR", folder.path()};
  ScopedVariable runner{"KERNTUNE_RUNNER", KERNTUNE_BIN_DIR "/kerntune-runner"};

  // Writes an executable shell script and returns its path.
  std::string script(const std::string& name, const std::string& text) const {
    std::string path = folder.write(name, "#!/bin/sh\n" + text);
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return path;
  }
};

// Makes PoCL the only OpenCL device, with a cache of compiled kernels that ends with this program.
struct PoclEnvironment {
  static const TempDir& cache_folder() {
    static const TempDir folder;
    return folder;
  }
  ScopedVariable vendors{"OCL_ICD_VENDORS", "pocl.icd"};
  ScopedVariable cache{"POCL_CACHE_DIR", cache_folder().path()};
};

// Makes oclgrind, with race detection, the only OpenCL device. It fails no run, so read its
// reports.
struct Oclgrind {
  TempDir folder;
  ScopedVariable library{"KERNTUNE_OPENCL", "/usr/lib/oclgrind/liboclgrind-rt.so"};
  ScopedVariable races{"OCLGRIND_DATA_RACES", "1"};
  ScopedVariable log{"OCLGRIND_LOG", folder.file("log")};

  // Those of the latest runner, which a failed candidate may have ended.
  std::string reports() const { return read_text(folder.file("log")); }
};

inline Kernel kernel_of(const std::string& body) {
  return parse_kernels("kernel k {\n" + body + "\n}").front();
}

}  // namespace kerntune::testing
