#pragma once

#include <fstream>
#include <string>

namespace kerntune::cli {

// Opens a file or pipe. Throws InputError if it is missing, unreadable or a folder.
std::ifstream open_input(const std::string& path);

// The bytes of a file or pipe. Throws InputError if it is missing, unreadable, a folder, or longer
// than kMaxFileBytes.
std::string read_input(const std::string& path);

}  // namespace kerntune::cli
