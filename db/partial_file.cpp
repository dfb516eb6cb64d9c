#include "db/partial_file.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

namespace kerntune {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPartialPrefix = ".kerntune-partial-";

[[noreturn]] void throw_errno() { throw std::system_error(errno, std::generic_category()); }

int open_folder(const fs::path& path) {
  return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

void remove_abandoned(const fs::path& parent) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent, ignored)) {
    const fs::path& path = entry.path();
    if (!path.filename().string().starts_with(kPartialPrefix)) continue;
    const int folder = open_folder(path);
    if (folder < 0) continue;
    if (flock(folder, LOCK_EX | LOCK_NB) == 0) fs::remove_all(path, ignored);
    close(folder);
  }
}

bool sync_to_disk(const fs::path& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool synced = fsync(file) == 0;
  close(file);
  return synced;
}

}  // namespace

PartialFile::PartialFile(const fs::path& destination) : destination_(fs::absolute(destination)) {
  remove_abandoned(destination_.parent_path());
  // Until the folder is locked, another process may take it for abandoned.
  while (!fs::exists(folder_)) {
    if (lock_ >= 0) close(lock_);
    std::string name = (destination_.parent_path() / kPartialPrefix).string() + "XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw_errno();
    folder_ = name;
    lock_ = open_folder(folder_);
    if (lock_ >= 0) flock(lock_, LOCK_SH);
  }
  start_janitor();
}

// A nameless file would need none, but SQLite and compilers open their output by name. The janitor
// has a session of its own, to outlive a signal to the process group. It is no error to go without.
void PartialFile::start_janitor() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  lifeline_ = ends[1];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  std::array<const char*, 5> command{"/bin/sh", "-c", R"(trap '' TERM; read _; exec rm -rf "$0")",
                                     folder_.c_str(), nullptr};
  if (posix_spawn(&janitor_, command[0], &actions, &attributes, const_cast<char**>(command.data()),
                  environ) != 0) {
    janitor_ = 0;
  }
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[0]);
}

PartialFile::~PartialFile() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
  if (janitor_ != 0 && kill(janitor_, SIGKILL) == 0) waitpid(janitor_, nullptr, 0);
  close(lifeline_);
  close(lock_);
}

void PartialFile::put_in_place(bool durable) const {
  if (durable && !sync_to_disk(path())) throw_errno();
  if (rename(path().c_str(), destination_.c_str()) != 0) throw_errno();
  // Not every file system can do this.
  if (durable) sync_to_disk(destination_.parent_path());
}

}  // namespace kerntune
