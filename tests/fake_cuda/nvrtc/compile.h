// Builds CUDA text with the host compiler.
#pragma once

#include <string>
#include <vector>

namespace fake_cuda {

struct CompileOptions {
  int capability = 75;
  bool makes_cubin = false;         // Only a real architecture (sm_), not a virtual one (compute_).
  bool verbose = false;             // Whether the log has ptxas's report.
  std::vector<std::string> macros;  // "-DNAME=value", and "-IFOLDER".
  std::vector<std::string> names;   // Of kernels whose lowered names are wanted.
};

struct Compilation {
  bool succeeded = false;
  std::string log;
  std::string cubin;
};

// What a name expression lowers to. Unlike a real one, it is not the kernel's mangled name.
inline std::string lowered_name(size_t position) {
  return "kt_double_lowered" + std::to_string(position);
}

// Thread-safe. `name` is the file name for diagnostics.
Compilation compile(const std::string& source, const std::string& name,
                    const CompileOptions& options);

}  // namespace fake_cuda
