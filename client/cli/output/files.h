#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace kerntune::cli {

// Throws InputError unless replace_file() could put a file at `path`, or if `path` is one of
// the `inputs`, under any name.
void check_output(const std::filesystem::path& path, const std::vector<std::string>& inputs);

// Has `create` make a file at the path that it is given, then moves that to `path` in one step. If
// anything throws, `path` is left as it was.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path&)>& create);
// The same, with these bytes.
void write_file(const std::filesystem::path& path, const std::string& bytes);

}  // namespace kerntune::cli
