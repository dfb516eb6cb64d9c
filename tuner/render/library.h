// Programs as code that others call: the exported functions, and their header. docs/shipping.md
// describes them. Each function throws InputError, with a hint at --symbol, for a name that would
// clash with C, libc or the generated code.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tuner/render/program.h"

namespace kerntune {

// The program for some of the values of a kernel's run-time sizes.
struct ExportedPart {
  Kernel kernel;  // With just those ranges.
  Program program;
  std::string cubin{};  // If given, it takes the place of the CUDA source.
};

struct Export {
  Kernel kernel;
  std::string symbol;
  std::vector<ExportedPart> parts{};  // A call takes the first that holds its sizes.
};

void check_symbols(std::span<const Export> exports, DeviceKind kind);

// With cubins, it is C that needs only the driver. OpenCL has no exports, so its source only gains
// comments on the arguments.
std::string export_source(std::span<const Export> exports, DeviceKind kind);
// For C and C++. It is not for OpenCL.
std::string export_header(std::span<const Export> exports, DeviceKind kind,
                          bool for_driver = false);

// A lone program keeps its names. In a source of several, each has its own in place of "kt_".
std::string prefix_of(std::span<const Export> exports, size_t kernel, size_t part);

// C that holds the text in a binary, between markers by which it can be found without loading that.
std::string embedded_text(std::string_view text);

// For one kernel of fixed sizes.
inline std::string export_source(const Program& program, const Kernel& kernel,
                                 std::string_view symbol, DeviceKind kind = DeviceKind::cpu) {
  return export_source({{{kernel, std::string(symbol), {{kernel, program}}}}}, kind);
}

}  // namespace kerntune
