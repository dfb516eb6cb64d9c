// What `emit` writes for formulas, beside their code.
#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "proto/tuner_types.h"
#include "tuner/render/library.h"

namespace kerntune::cli {

// C that describes the kernels, for kerntune.load_library. There is a result for each.
std::string contents_source(std::span<const Export> exports, std::span<const KernelResult> results,
                            const Target& target);

// JSON that tells a host how to run OpenCL source.
std::string launch_file_text(std::span<const Export> exports, const Target& target);

// For CUDA, it holds the cubins of the NVRTC that they were timed with.
void build_library(std::vector<Export> exports, const std::string& contents, const Target& target,
                   const std::filesystem::path& output);

}  // namespace kerntune::cli
