#include "db/location.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "db/sqlite.h"

namespace kerntune {
namespace {

namespace fs = std::filesystem;

// By the numbers that statfs() gives.
constexpr std::array<std::pair<uint32_t, std::string_view>, 9> kNetworkFileSystems{{
    {0x6969, "NFS"},
    {0x517b, "SMB"},
    {0xfe534d42, "SMB"},
    {0xff534d42, "CIFS"},
    {0x00c36400, "Ceph"},
    {0x5346414f, "AFS"},
    {0x0bd00bd0, "Lustre"},
    {0x47504653, "GPFS"},
    {0x19830326, "BeeGFS"},
}};

}  // namespace

fs::path real_path(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path), error);
  return error ? fs::absolute(path) : real;
}

std::string network_warning(const std::string& path) {
  struct statfs system {};
  fs::path existing = real_path(path);
  while (statfs(existing.c_str(), &system) != 0 && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  for (const auto& [number, name] : kNetworkFileSystems) {
    if (number != static_cast<uint32_t>(system.f_type)) continue;
    return fmt::format("the database {} is on {}, where use from a second machine can corrupt it",
                       path, name);
  }
  return "";
}

Location::Location(const std::string& path)
    : paths_{fs::absolute(path), real_path(path).string() + "-wal"}, files_(identify()) {}

Location::Files Location::identify() const {
  Files files;
  for (size_t i = 0; i < files.size(); ++i) {
    struct stat status {};
    if (stat(paths_[i].c_str(), &status) == 0) files[i] = {status.st_dev, status.st_ino};
  }
  return files;
}

DaemonLock::DaemonLock(const std::string& path)
    : file_(open((real_path(path).string() + "-daemon").c_str(), O_RDONLY | O_CREAT | O_CLOEXEC,
                 0644)) {
  if (file_ < 0) throw DatabaseError(path, "is in a folder that cannot be written");
  if (flock(file_, LOCK_EX | LOCK_NB) == 0) return;
  close(file_);
  throw DatabaseError(path, "is in use by another `kerntune serve`");
}

DaemonLock::~DaemonLock() { close(file_); }

}  // namespace kerntune
