#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "tuner/base/hash.h"
#include "tuner/source/t1.h"
#include "tuner/tunable/source.h"

namespace kerntune::testing {

// A T1 file in KTT's dialect, with the files that it may name.
struct Problem {
  nlohmann::json json = nlohmann::json::parse(R"({
    "ConfigurationSpace": {
      "TuningParameters": [{"Name": "WG", "Type": "uint", "Values": "[2**i for i in range(4, 8)]"},
                           {"Name": "TILE", "Type": "int", "Values": "[1, 2, 3]"}],
      "Conditions": [{"Expression": "WG * TILE <= 256", "Parameters": ["WG"]}]},
    "KernelSpecification": {
      "Language": "OpenCL", "KernelName": "scale", "KernelFile": "scale.cl",
      "GlobalSize": {"X": "1000 // TILE"}, "LocalSize": {"X": "WG"},
      "Arguments": [
        {"Name": "y", "Type": "float", "Size": 1000, "AccessType": "WriteOnly", "MemoryType": "Vector"},
        {"Type": "int32", "FillValue": 1000, "MemoryType": "Scalar"}]}})");
  std::map<std::string, std::string> files{{"in/scale.cl", "__kernel void scale() {}\n"}};

  nlohmann::json& kernel() { return json["KernelSpecification"]; }
  nlohmann::json& parameters() { return json["ConfigurationSpace"]["TuningParameters"]; }
  nlohmann::json& conditions() { return json["ConfigurationSpace"]["Conditions"]; }

  SourceKernel read(const SizeOverrides& sizes = {}) const {
    const auto text = [&](const std::string& path) {
      return files.contains(path) ? std::optional(files.at(path)) : std::nullopt;
    };
    const auto measure = [&](const std::string& path) -> std::optional<DataFile> {
      if (!files.contains(path)) return std::nullopt;
      return DataFile{sha256_hex(files.at(path)), std::ssize(files.at(path))};
    };
    return read_t1(json.dump(1), "in/problem.json", {text, measure}, sizes).kernel;
  }
  Tunable tunable() const { return tunable_of(read()); }
};

}  // namespace kerntune::testing
