#include "worker/device/data_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "tuner/base/hash.h"
#include "worker/check/source_data.h"
#include "worker/device/build_folder.h"

namespace kerntune {
namespace {

constexpr int64_t kMostKeptBytes = int64_t{16} << 30;
constexpr size_t kMostKeptFiles = 256;

DataFileHandle opened(const std::string& path) {
  auto file = std::make_shared<const FileDescriptor>(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file->is_open())
    throw KernelError(fmt::format("cannot read {}: {}", path, error_text(errno)));
  return file;
}

// A file that loses its name at once.
class NewFile {
 public:
  NewFile() {
    const BuildFolder folder;
    stream_.open(folder.path() + "/data", std::ios::binary);
    reader_ = opened(folder.path() + "/data");
  }

  void add(const void* bytes, size_t count) {
    check(stream_.write(static_cast<const char*>(bytes), static_cast<std::streamsize>(count)));
  }
  DataFileHandle finish() {
    check(stream_.flush());
    return reader_;
  }

 private:
  static void check(const std::ostream& stream) {
    if (stream) return;
    throw KernelError(fmt::format("cannot keep the kernel's data in {}: {}. {}",
                                  temporary_folder().string(), error_text(errno),
                                  way_out_of(temporary_folder())));
  }

  std::ofstream stream_;
  DataFileHandle reader_;
};

}  // namespace

DataFileHandle DataFiles::fetched(const std::string& hash, int64_t bytes, const FetchData& fetch,
                                  const std::stop_token& stop) {
  // Another device's agent may be fetching the same file.
  std::unique_lock lock(mutex_, std::defer_lock);
  while (!lock.try_lock_until(std::chrono::system_clock::now() + std::chrono::milliseconds(100))) {
    if (stop.stop_requested()) throw Stopped();
  }
  if (const auto known = std::ranges::find(kept_, hash, &Kept::hash); known != kept_.end()) {
    kept_.splice(kept_.begin(), kept_, known);
    return known->file;
  }
  int64_t total = bytes;
  size_t count = 0;
  kept_.remove_if([&](const Kept& old) {
    return (total += old.bytes) > kMostKeptBytes || ++count >= kMostKeptFiles;
  });
  NewFile file;
  for (int64_t offset = 0; offset < bytes;) {
    const std::string piece = fetch(hash, offset, stop);
    if (piece.empty()) break;
    file.add(piece.data(), piece.size());
    offset += std::ssize(piece);
  }
  DataFileHandle whole = file.finish();
  if (sha256_of_file(fmt::format("/proc/self/fd/{}", whole->get())) != hash) {
    throw KernelError(
        fmt::format("the daemon's data file {} is damaged, or has another size", hash));
  }
  kept_.push_front({hash, bytes, whole});
  return whole;
}

DataFileHandle DataFiles::open(const Data& data, const SourceArgument& argument,
                               const FetchData& fetch, Instant deadline,
                               const std::stop_token& stop) {
  if (data.fill == Data::Fill::file) {
    const auto path = local_.find(data.hash);
    DataFileHandle file = path != local_.end() ? opened(path->second)
                                               : fetched(data.hash, argument.bytes(), fetch, stop);
    if (lseek(file->get(), 0, SEEK_END) == argument.bytes()) return file;
    throw KernelError(
        fmt::format("the data of {} does not have {} bytes", argument.name, argument.bytes()));
  }
  NewFile file;
  generate(data, argument, [&](std::span<const std::byte> piece) {
    if (stop.stop_requested()) throw Stopped();
    if (now() > deadline) {
      throw KernelError(
          fmt::format("making the data of {} took too long. Give it as a file, or use a longer "
                      "--trial-timeout.",
                      argument.name));
    }
    file.add(piece.data(), piece.size());
  });
  return file.finish();
}

}  // namespace kerntune
