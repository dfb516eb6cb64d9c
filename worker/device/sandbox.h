#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "worker/device/build_folder.h"
#include "worker/device/posix.h"

namespace kerntune {

// How users' own source is kept from the rest of the machine.
struct Confinement {
  enum class Rule : uint8_t { required, where_available, none };

  Rule rule = Rule::required;
  int64_t memory_bytes = int64_t{8} << 30;  // For each process, beyond the kernel's arrays.
};

// Throws InputError, saying why, if this machine cannot confine a process, or if one could still
// read any of the `secrets`, which are files or folders. `nvrtc` is as LocalDevice has it.
void check_confinement(const std::vector<std::string>& secrets, const std::string& nvrtc);

// Where one kernel's source is compiled and run. Its processes have a private folder. They can read
// the system's programs and libraries and use GPUs, and can reach nothing else: no other file, no
// network and no other process. Thread-safe.
class Sandbox {
 public:
  enum class Use : uint8_t {
    compiling,
    calling,  // A C function.
    driving,  // A CUDA or OpenCL device.
  };

  // `data_bytes` is what the kernel's arrays take in a runner.
  Sandbox(Confinement confinement, std::string nvrtc, int64_t data_bytes);

  const std::string& folder() const { return folder_.path(); }
  void touch() const { folder_.touch(); }
  // Changes the command and its environment, so that it runs in here.
  void enclose(ChildProcess::Options& child, Use use) const;

 private:
  Confinement confinement_;
  std::string nvrtc_;
  int64_t data_bytes_;
  BuildFolder folder_;
};

}  // namespace kerntune
