#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace kerntune::cli {

// Opens a file or pipe. Throws InputError if it is missing, unreadable or a folder.
std::ifstream open_input(const std::string& path);

// The bytes of a file or pipe. Throws InputError if it is missing, unreadable, a folder, or longer
// than kMaxFileBytes; a file that long is not read at all.
std::string read_input(const std::string& path);

// Throws InputError unless replace_file() could put a file at `path`.
void check_output(const std::filesystem::path& path);

// Throws InputError if `path` is one of those files, under any name.
void check_not_an_input(const std::filesystem::path& path, const std::vector<std::string>& inputs);

// Has `create` make a file at the path that it is given, then moves that to `path` in one step. If
// anything throws, `path` is left as it was.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path&)>& create);

// Throws Error if the file cannot be written whole.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace kerntune::cli
