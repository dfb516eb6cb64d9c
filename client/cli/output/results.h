// This folder makes what a command shows or writes: tables, JSON Lines, progress, the log and
// files. It asks no server and measures nothing. Here are results as text for people and as JSON
// Lines, and each such text ends in a line break or is empty.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "client/cli/input/workload.h"
#include "proto/tuner_types.h"

namespace kerntune::cli {

using Json = nlohmann::ordered_json;

std::string json_line(const Json& object);
// Null in place of an empty text.
Json or_null(const std::string& text);
Json target_json(const Target& target);
// The `in`, `out` and `inout` tensors.
Json arguments_json(const Kernel& kernel);
// From values that are each in JSON.
Json parameters_json(const std::map<std::string, std::string>& parameters);
Json result_json(const Tunable& kernel, const KernelResult& result);

// Whether `--nearest` made it up from another kernel's schedule.
inline bool is_adapted(const KernelResult& result) { return !result.adapted_from.empty(); }

// A row for each result that was found or adapted, and their repeat-weighted total. The results are
// for the workload's kernels, but need not cover them all.
std::string results_table(const Workload& workload, const std::vector<KernelResult>& results);
// Also has a line for each result that is missing or failed.
std::string results_json(const Workload& workload, const std::vector<KernelResult>& results);

// Says that a kernel has no stored result, and for which target. One line with no line break.
std::string describe_miss(const std::string& label, const KernelResult& result);

}  // namespace kerntune::cli
