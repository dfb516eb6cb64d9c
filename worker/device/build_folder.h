#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace kerntune {

std::filesystem::path temporary_folder();
// Advice for when that folder, or one of the user's, has no room.
std::string_view way_out_of(const std::filesystem::path& parent);

// A private folder, which the destructor removes. Throws Error.
class BuildFolder {
 public:
  explicit BuildFolder(const std::filesystem::path& parent = temporary_folder());
  BuildFolder(const BuildFolder&) = delete;
  BuildFolder& operator=(const BuildFolder&) = delete;
  ~BuildFolder();

  const std::string& path() const { return path_; }
  // Keeps it from being taken for abandoned, which it is after an hour.
  void touch() const;

 private:
  std::string path_;
};

// Throws Error.
void write_bytes(const std::filesystem::path& path, std::string_view contents);

}  // namespace kerntune
