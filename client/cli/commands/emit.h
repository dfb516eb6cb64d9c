// What `emit` shares between formulas (emit.cpp) and source (emit_source.cpp).
#pragma once

#include <string>

#include "client/cli/input/workload.h"

namespace kerntune::cli {

struct EmitOptions {
  KernelOptions kernels;
  StoreOptions store;
  TargetOptions target;
  std::string output;
  std::string symbol;
  std::string header;
  std::string flags_file;
  std::string schedule;
  std::string format;
  bool heuristic = false;
  bool fallback = false;
};

// The workload has one kernel. Returns the exit status.
int emit_source(const EmitOptions& options, const Workload& workload);

}  // namespace kerntune::cli
