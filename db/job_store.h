#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "db/sqlite.h"

namespace kerntune {

struct StoredJob {
  std::string id;
  std::string client;
  std::string request;  // A serialised kerntune.v1.TuneRequest.
  double seconds_used = 0;
  int64_t created = 0;
};

// A daemon's unfinished jobs, for the next one to resume. Methods throw DatabaseError.
class JobStore {
 public:
  explicit JobStore(Connection& connection) : connection_(connection) {}

  // Replaces any job of that id.
  void put(const StoredJob& job);
  void set_seconds_used(const std::string& id, double seconds);
  void remove(const std::string& id);
  // Oldest first.
  std::vector<StoredJob> all();

 private:
  Connection& connection_;
};

}  // namespace kerntune
