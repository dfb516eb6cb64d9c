#include "worker/device/build_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <mutex>

#include "tuner/base/error.h"
#include "worker/device/posix.h"
#include "worker/gpu/dynamic_library.h"

namespace kerntune {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "kerntune-build-";

// Removes what processes of this user left behind when they were killed in mid-compile. Root's
// confined ones are another user's.
void remove_abandoned_folders(const fs::path& parent) {
  constexpr time_t kOneHour = 3600;
  std::error_code error;
  for (fs::directory_iterator entry(parent, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    struct stat status {};
    if (entry->path().filename().string().starts_with(kFolderPrefix) &&
        lstat(entry->path().c_str(), &status) == 0 &&
        (status.st_uid == getuid() || getuid() == 0) &&
        status.st_mtime < time(nullptr) - kOneHour) {
      std::error_code ignored;
      fs::remove_all(entry->path(), ignored);
    }
  }
}

}  // namespace

fs::path temporary_folder() { return variable_or("TMPDIR", "/tmp"); }

std::string_view way_out_of(const fs::path& parent) {
  return parent == temporary_folder() ? "Set TMPDIR to another." : "Choose another output folder.";
}

BuildFolder::BuildFolder(const fs::path& parent) {
  static std::once_flag swept;
  std::call_once(swept, remove_abandoned_folders, parent);
  path_ = fs::absolute(parent / fmt::format("{}XXXXXX", kFolderPrefix));
  if (mkdtemp(path_.data()) == nullptr) {
    throw Error(fmt::format("cannot create a build folder in {}: {}. {}", parent.string(),
                            error_text(errno), way_out_of(parent)));
  }
}

BuildFolder::~BuildFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void BuildFolder::touch() const { utimensat(AT_FDCWD, path_.c_str(), nullptr, 0); }

void write_bytes(const fs::path& path, std::string_view contents) {
  std::ofstream file(path, std::ios::binary);
  file << contents;
  file.close();
  if (!file) throw Error(fmt::format("cannot write {}: {}", path.string(), error_text(errno)));
}

}  // namespace kerntune
