#include "client/cli/input/files.h"

#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "tuner/base/error.h"
#include "tuner/kernel/limits.h"

namespace kerntune::cli {
namespace {

[[noreturn]] void fail_to_read(const std::string& path) {
  throw InputError(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
}

}  // namespace

std::ifstream open_input(const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    throw InputError(fmt::format("{} is a folder; name the files in it", path));
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) fail_to_read(path);
  return file;
}

std::string read_input(const std::string& path) {
  std::ifstream file = open_input(path);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (file) {
    file.read(block.data(), block.size());
    bytes.append(block.data(), file.gcount());
    if (bytes.size() > kMaxFileBytes) {
      throw InputError(fmt::format("{} is larger than the limit of {} MiB for a file", path,
                                   kMaxFileBytes >> 20));
    }
  }
  if (!file.eof()) fail_to_read(path);
  return bytes;
}

}  // namespace kerntune::cli
