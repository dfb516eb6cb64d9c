#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace kerntune {

// A point of a space, from knob name to value.
using KnobValues = std::map<std::string, int64_t>;
// What `--space` holds: from knob name to its allowed values.
using KnobChoices = std::map<std::string, std::vector<int64_t>>;

struct Knob {
  std::string name;
  std::vector<int64_t> values;  // Ascending, and never empty.
};

}  // namespace kerntune
