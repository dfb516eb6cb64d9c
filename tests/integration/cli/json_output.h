// Reads what commands print with --json.
#pragma once

#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/integration/cli/sandbox.h"

namespace kerntune::testing {

using Json = nlohmann::json;

inline std::vector<Json> json_lines(const std::string& text) {
  std::vector<Json> objects;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) objects.push_back(Json::parse(line));
  return objects;
}

// The one object that a command prints with --json.
inline Json result(const Sandbox& sandbox, Arguments arguments) {
  arguments.emplace_back("--json");
  return Json::parse(sandbox.output(arguments));
}

}  // namespace kerntune::testing
