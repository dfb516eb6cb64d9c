#include "client/cli/input/files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "db/partial_file.h"
#include "tuner/base/error.h"
#include "tuner/kernel/limits.h"

namespace kerntune::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_too_long(const std::string& path) {
  throw InputError(
      fmt::format("{} is larger than the limit of {} MiB for a file", path, kMaxFileBytes >> 20));
}

[[noreturn]] void fail_to_read(const std::string& path) {
  throw InputError(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
}

// Links are followed, so that writing replaces the file and keeps the link.
fs::path destination_of(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(fs::absolute(path), error);
  if (error) throw InputError(fmt::format("cannot write {}: {}", path.string(), error.message()));
  return resolved;
}

}  // namespace

std::ifstream open_input(const std::string& path) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    throw InputError(fmt::format("{} is a folder; name the files in it", path));
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) fail_to_read(path);
  return file;
}

std::string read_input(const std::string& path) {
  std::ifstream file = open_input(path);
  std::error_code error;
  if (const uintmax_t size = fs::file_size(path, error); !error && size > kMaxFileBytes) {
    fail_too_long(path);
  }
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (file) {
    file.read(block.data(), block.size());
    bytes.append(block.data(), file.gcount());
    if (bytes.size() > kMaxFileBytes) fail_too_long(path);
  }
  if (!file.eof()) fail_to_read(path);
  return bytes;
}

void check_output(const fs::path& path) {
  const fs::path destination = destination_of(path);
  const fs::path folder = destination.parent_path();
  const auto fail = [&](std::string_view cause) {
    throw InputError(fmt::format("cannot write {}: {}", path.string(), cause));
  };
  if (!fs::is_directory(folder)) fail(fmt::format("there is no folder {}", folder.string()));
  if (fs::exists(destination) && !fs::is_regular_file(destination)) fail("it is not a plain file");
  if (access(folder.c_str(), W_OK) != 0) fail(std::strerror(errno));
}

void check_not_an_input(const fs::path& path, const std::vector<std::string>& inputs) {
  for (const std::string& input : inputs) {
    if (std::error_code ignored; fs::equivalent(path, input, ignored)) {
      throw InputError(
          fmt::format("writing {} would overwrite the input {}", path.string(), input));
    }
  }
}

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& create) {
  const fs::path destination = destination_of(path);
  try {
    const PartialFile partial(destination);
    create(partial.path());
    partial.put_in_place(/*durable=*/false);
  } catch (const std::exception& cause) {
    throw Error(fmt::format("cannot write {}: {}", path.string(), cause.what()));
  }
}

void write_file(const fs::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  if (!file) throw Error(std::strerror(errno));
}

}  // namespace kerntune::cli
