#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>

namespace kerntune {

// The data files of source kernels, named by their SHA-256. They lie in a folder of their own, as
// gigabytes would hold the database up. It is a cache: clients send again what it has dropped.
// Calls throw InputError for a bad request, and Error. Thread-safe.
class DataFolder {
 public:
  // The folder is made when the first file comes.
  DataFolder(std::filesystem::path path, int64_t capacity)
      : path_(std::move(path)), capacity_(capacity) {}

  // Adds a piece if it comes next, and returns how much of the file is there. The files that have
  // been unused for longest make room.
  int64_t put(const std::string& hash, int64_t size, int64_t offset, std::string_view piece);
  // Up to `count` bytes.
  std::string get(const std::string& hash, int64_t offset, int64_t count) const;

 private:
  std::filesystem::path file_for(const std::string& hash) const;
  void make_room(int64_t bytes) const;

  const std::filesystem::path path_;
  const int64_t capacity_;
  std::mutex writing_;
};

}  // namespace kerntune
