// The list of files, sizes and devices that `warm` takes. docs/ci.md describes it.
#pragma once

#include <string>
#include <vector>

#include "client/cli/options.h"
#include "client/cli/workload.h"

namespace kerntune::cli {

// All that a manifest wants on one target, without repeats.
struct ManifestGroup {
  Options options;
  std::string name;  // For people: "cuda:sm_90", "cpu, 4 threads".
  Workload workload;
};

// Reads the manifest and its kernel files. `defaults` applies wherever an entry is silent. Never
// empty. Throws InputError with the place in the manifest.
std::vector<ManifestGroup> load_manifest(const std::string& path, const Options& defaults);

// Tells a manifest from a kernel file, which may be JSON too.
bool is_manifest(const std::string& path);

}  // namespace kerntune::cli
