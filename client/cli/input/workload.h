// This folder reads the files that a user writes: kernels, manifests, spaces and recordings. Kernel
// files and manifests become a Workload, the list of kernels that a command works on. A fault in a
// file is an InputError that gives its place.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "client/cli/arguments/options.h"
#include "tuner/source/t1.h"
#include "tuner/tunable/tunable.h"

namespace kerntune::cli {

// The kernels, in the order of their files.
struct Workload {
  std::vector<Tunable> kernels;
  // One for each kernel: its name, the sizes that `--set` gave it, and its file if the name is in
  // several. For example "gemm[M=8]".
  std::vector<std::string> labels;
  // The paths of the data files that T1 files name, by hash.
  std::map<std::string, std::string> data{};
  // Those of T1 files, by kernel key.
  std::map<std::string, T1Notes> notes{};

  // Appends one of another's kernels.
  void add(const Workload& other, size_t index);
};

// With the kind of device that any source in the workload is written for. Throws InputError if that
// goes against the options.
TargetOptions target_for(const Workload& workload, TargetOptions target);

// Reads the files, keeps the kernels that `--kernel` names, and gives each one every combination of
// the `--set` values for the sizes that it has. Never empty. Throws InputError.
Workload load_workload(const KernelOptions& options);

// With each kernel's parts in its place.
Workload in_parts(Workload workload);
// Such as "gemm[N=4,M=9..32]".
std::string label_of_part(const std::string& label, const std::string& ranges);

// "gemm", or "gemm[M=8,N=4]".
std::string label_of(const std::string& name, const std::vector<Size>& sizes);

// For messages: "a, b, c", cut short if there are many.
std::string listed(const std::vector<std::string>& names);

}  // namespace kerntune::cli
