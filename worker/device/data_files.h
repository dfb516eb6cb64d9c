#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "tuner/source/source_kernel.h"
#include "worker/device/posix.h"

namespace kerntune {

// Open for reading only.
using DataFileHandle = std::shared_ptr<const FileDescriptor>;
// Gives a piece of the file with that hash, or nothing at its end. Throws KernelError and Stopped.
using FetchData =
    std::function<std::string(const std::string& hash, int64_t offset, const std::stop_token&)>;

// The data of source kernels on a worker. Files that came from the daemon are kept, so that each
// travels once. They have no names, so nothing is left behind. Thread-safe.
class DataFiles {
 public:
  // `local` has the paths of files that are on this machine already, by hash.
  explicit DataFiles(std::map<std::string, std::string> local = {}) : local_(std::move(local)) {}

  // `data` is the argument's or its answer's. Generating it may take until `deadline`. Throws
  // KernelError, Error and Stopped.
  DataFileHandle open(const Data& data, const SourceArgument& argument, const FetchData& fetch,
                      Instant deadline, const std::stop_token& stop);

 private:
  struct Kept {
    std::string hash;
    int64_t bytes;
    DataFileHandle file;
  };

  DataFileHandle fetched(const std::string& hash, int64_t bytes, const FetchData& fetch,
                         const std::stop_token& stop);

  const std::map<std::string, std::string> local_;
  std::timed_mutex mutex_;
  std::list<Kept> kept_;  // The most recently used first.
};

}  // namespace kerntune
