#pragma once

#include "tuner/kernel/kernel.h"
#include "tuner/render/program.h"
#include "tuner/target/target.h"

namespace kerntune {

// A program that is known to be right, and needs what a candidate may: a fresh compile, all of the
// target's threads, their stacks, vector maths and memory. If it fails, the machine is at fault.
struct SoundnessTest {
  explicit SoundnessTest(const Target& target, int64_t scratch_bytes = 0);

  Kernel kernel;
  Program program;
};

}  // namespace kerntune
