#include "client/cli/output/files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "db/partial_file.h"
#include "tuner/base/error.h"

namespace kerntune::cli {
namespace {

namespace fs = std::filesystem;

// Links are followed, so that writing replaces the file and keeps the link.
fs::path destination_of(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(fs::absolute(path), error);
  if (error) throw InputError(fmt::format("cannot write {}: {}", path.string(), error.message()));
  return resolved;
}

}  // namespace

void check_output(const fs::path& path, const std::vector<std::string>& inputs) {
  for (const std::string& input : inputs) {
    if (std::error_code ignored; fs::equivalent(path, input, ignored)) {
      throw InputError(
          fmt::format("writing {} would overwrite the input {}", path.string(), input));
    }
  }
  const fs::path destination = destination_of(path);
  const fs::path folder = destination.parent_path();
  const auto fail = [&](std::string_view cause) {
    throw InputError(fmt::format("cannot write {}: {}", path.string(), cause));
  };
  if (!fs::is_directory(folder)) fail(fmt::format("there is no folder {}", folder.string()));
  if (fs::exists(destination) && !fs::is_regular_file(destination)) fail("it is not a plain file");
  if (access(folder.c_str(), W_OK) != 0) fail(std::strerror(errno));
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

void write_file(const fs::path& path, const std::string& bytes) {
  replace_file(path, [&](const fs::path& partial) {
    std::ofstream file(partial, std::ios::binary);
    file << bytes;
    file.close();
    if (!file) throw Error(std::strerror(errno));
  });
}

}  // namespace kerntune::cli
