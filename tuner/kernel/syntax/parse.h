// The text of kernels. The lexer and parsers replay a .kern file on a KernelBuilder, which holds
// every rule of the language, and the printer writes a Kernel back as text that parses to the same.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// Values that replace those of a kernel's `size` lines. A name that a kernel lacks is skipped.
using SizeOverrides = std::map<std::string, int64_t, std::less<>>;

// Parses and checks the kernels of a `.kern` file. Throws InputError, whose message starts with
// `file_name:line:column` and shows the line with a caret.
std::vector<Kernel> parse_kernels(std::string_view text, std::string_view file_name = "<text>",
                                  const SizeOverrides& sizes = {});

}  // namespace kerntune
