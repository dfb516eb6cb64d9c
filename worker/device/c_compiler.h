// The local C compiler: the command in KERNTUNE_CC, else `cc`. All functions are thread-safe.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "tuner/target/target.h"

namespace kerntune {

// As Target::compiler holds it: "gcc 12.2.0". Throws Error if the compiler cannot be run.
std::string local_compiler();

// Builds `source` into the shared library `output` with the target's flags. Throws Error, leaving
// `output` as it was, if the build fails or if the target names a compiler other than the local
// one, since the stored time would then not describe the library. To build all the same, pass a
// target whose `compiler` is empty.
void build_shared_library(std::string_view source, const Target& target,
                          const std::filesystem::path& output);

}  // namespace kerntune
