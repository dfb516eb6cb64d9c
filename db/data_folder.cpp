#include "db/data_folder.h"

#include <fmt/format.h>

#include <cstring>
#include <fstream>
#include <map>

#include "tuner/base/error.h"
#include "tuner/base/hash.h"

namespace kerntune {
namespace {

namespace fs = std::filesystem;

// 0 if there is no such file. Otherwise it counts as used now.
int64_t size_in_use(const fs::path& file) {
  std::error_code error;
  fs::last_write_time(file, fs::file_time_type::clock::now(), error);
  const uintmax_t size = fs::file_size(file, error);
  return error ? 0 : static_cast<int64_t>(size);
}

}  // namespace

fs::path DataFolder::file_for(const std::string& hash) const {
  if (!is_sha256(hash)) throw InputError("a data file is named by its SHA-256, in lower-case hex");
  return path_ / hash;
}

void DataFolder::make_room(int64_t bytes) const {
  fs::create_directories(path_);
  fs::permissions(path_, fs::perms::owner_all);
  std::multimap<fs::file_time_type, fs::directory_entry, std::greater<>> latest_first;
  for (const fs::directory_entry& file : fs::directory_iterator(path_)) {
    if (is_sha256(file.path().stem().string())) latest_first.emplace(file.last_write_time(), file);
  }
  for (const auto& [time, file] : latest_first) {
    bytes += static_cast<int64_t>(file.file_size());
    if (bytes > capacity_) fs::remove(file);
  }
}

int64_t DataFolder::put(const std::string& hash, int64_t size, int64_t offset,
                        std::string_view piece) try {
  const fs::path whole = file_for(hash);
  if (size < 1 || size > capacity_) {
    throw InputError(fmt::format(
        "a data file of {} bytes is outside the daemon's limit of {}; its --max-data sets that",
        size, capacity_));
  }
  const std::lock_guard lock(writing_);
  if (const int64_t known = size_in_use(whole); known > 0) {
    if (known == size) return size;
    throw InputError(fmt::format("the data file {} has {} bytes, not {}", hash, known, size));
  }
  const fs::path part = whole.string() + fmt::format(".part{}", size);
  int64_t received = size_in_use(part);
  if (offset == received && !piece.empty()) {
    if (std::ssize(piece) > size - received) throw InputError("a piece runs past its file's end");
    if (received == 0) make_room(size);
    std::ofstream file(part, std::ios::binary | std::ios::app);
    if (!(file << piece).flush()) {
      throw Error(fmt::format("cannot write {}: {}", part.string(), std::strerror(errno)));
    }
    received += std::ssize(piece);
  }
  if (received < size) return received;
  if (sha256_of_file(part) != hash) {
    fs::remove(part);
    throw InputError("a data file does not match its hash; it may have changed while it was sent");
  }
  fs::rename(part, whole);
  return size;
} catch (const fs::filesystem_error& error) {
  throw Error(fmt::format("cannot keep data in {}: {}", path_.string(), error.code().message()));
}

std::string DataFolder::get(const std::string& hash, int64_t offset, int64_t count) const {
  const fs::path path = file_for(hash);
  std::ifstream file(path, std::ios::binary);
  if (offset < 0 || offset > size_in_use(path) || !file.seekg(offset)) {
    throw InputError(fmt::format("the daemon lacks the data file {}; submit the job again", hash));
  }
  std::string piece(count, 0);
  piece.resize(file.read(piece.data(), count).gcount());
  return piece;
}

}  // namespace kerntune
