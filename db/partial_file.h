#pragma once

#include <sys/types.h>

#include <filesystem>

namespace kerntune {

// A file that takes the place of `destination` only once it is whole. Until then it lies in a
// private folder beside it. If the process is killed, a child removes that folder; if both are, the
// next PartialFile there does. Methods throw std::system_error.
class PartialFile {
 public:
  explicit PartialFile(const std::filesystem::path& destination);
  ~PartialFile();
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;

  // The caller creates it.
  std::filesystem::path path() const { return folder_ / "file"; }
  // If `durable`, the file and its new name outlive a power cut.
  void put_in_place(bool durable) const;

 private:
  void start_janitor();

  std::filesystem::path destination_;
  std::filesystem::path folder_;
  int lock_ = -1;  // On the folder, to show that it is in use.
  pid_t janitor_ = 0;
  int lifeline_ = -1;  // A pipe to the janitor, which the system closes however this process ends.
};

}  // namespace kerntune
