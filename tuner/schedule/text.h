// A schedule as one line of text, such as
//   C: j/512:thread k/256 pack(B) i/6 j/64%8 k%256 i%6:upcast j/16%4:upcast j%16:vector
// Databases hold this text, so its grammar may only grow.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tuner/schedule/names.h"
#include "tuner/schedule/schedule.h"

namespace kerntune {

// What a text's leading `scan(16)`, `share()` and the like say. They decide the pipeline, so they
// are read before the rest. Throws InputError.
Variant variant_in(std::string_view text);

std::string print_schedule(const Pipeline& original, const std::vector<StageNames>& names,
                           const Schedule& schedule);

// Gives the canonical form, which may still be illegal. Throws InputError with the column.
Schedule parse_schedule(const Pipeline& pipeline, const std::vector<StageNames>& names,
                        std::string_view text);

// "i", or "(y,x)" for a fused run.
std::string print_dimension(const StageNames& names, Dimension dimension);

}  // namespace kerntune
