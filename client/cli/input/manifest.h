// The list of files, sizes and devices that `warm` takes. docs/ci.md describes it.
#pragma once

#include <string>
#include <vector>

#include "client/cli/arguments/options.h"
#include "client/cli/input/workload.h"

namespace kerntune::cli {

// All that a manifest wants on one target, without repeats.
struct ManifestGroup {
  TargetOptions target;
  std::string name;  // For people: "cuda:sm_90", "cpu, threads 4". Empty for kernel files.
  Workload workload;
};

// Reads the manifest and its kernel files. `defaults` applies wherever an entry is silent. Never
// empty. Throws InputError with the place in the manifest.
std::vector<ManifestGroup> load_manifest(const std::string& path, const TargetOptions& defaults);

// For a command that takes kernel files, which make one group, or else one manifest. With several
// groups, each label names its target.
std::vector<ManifestGroup> load_groups(const KernelOptions& kernels, const TargetOptions& target);

}  // namespace kerntune::cli
