#pragma once

#include "tuner/target/target.h"

namespace kerntune {

inline constexpr int kMostForeignThreads = 1 << 16;

// Throws InputError unless the target's texts are fit to show and to export.
void check_labels(const Target& target);

// Throws InputError unless a worker of this release could have offered the target. Its flags reach
// compilers, where some load plug-ins or run programs, so they must be the built-in ones.
void check_foreign_target(const Target& target);

}  // namespace kerntune
