// Tunes kernels on a kerntune daemon, and reads its cache. It needs C++17. See docs/cpp.md.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace kerntune::client {

enum class Cause : std::uint8_t {
  input,       // A kernel, a schedule, a space or an option is wrong.
  connection,  // No server answers, or it went away. The call may succeed later.
  access,      // The token is missing, wrong or revoked, or its role does not allow the call.
  other,
};

// All calls throw it. Its message is for people.
class Error : public std::runtime_error {
 public:
  Error(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}
  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

struct Security {
  bool tls = false;  // Any of the files implies it.
  std::string ca_file{};
  std::string cert_file{};
  std::string key_file{};
  std::string token{};
};

// Which kernels, and for which target.
struct Query {
  // One of these two. A file is .kern or .json, and text is as in a .kern file.
  std::string file{};
  std::string text{};
  std::string kernel{};                         // Empty for all.
  std::map<std::string, std::int64_t> sizes{};  // As --set.

  std::string device{};  // As --device. Empty for the best on offer.
  int threads = 0;       // 0 for the worker's cores.
  std::optional<bool> cold_cache{};
  bool tf32 = false;
  bool winograd = false;
};

// As the options of `kerntune tune`. Zero or empty means the default.
struct Search {
  double seconds = 0;  // For the whole job.
  std::int64_t trials = 0;
  double trial_timeout_seconds = 0;
  std::string strategy{};
  std::uint64_t seed = 0;
  std::map<std::string, std::vector<std::int64_t>> space{};
  std::string schedule{};
  bool retune = false;
  int priority = 0;

  // tune() calls these on its own thread. The fraction runs from 0 to 1.
  std::function<void(double fraction)> on_progress{};
  // Asked many times a second. Once it is true, the job ends with the best so far.
  std::function<bool()> should_stop{};
};

struct Result {
  std::string kernel;
  std::string key;
  std::string target;  // For people. Empty if the server knows no such device.
  bool found = false;
  std::string error;  // Why tuning failed, if it did.

  // The rest is set if it was found.
  std::string schedule;
  std::map<std::string, std::int64_t> config;
  double time_ms = 0;
  double baseline_ms = 0;   // 0 if the baseline failed.
  std::int64_t trials = 0;  // Measured by this call.
  bool cached = false;
  bool stale = false;
};

// What `kerntune emit -o -` prints, and the compiler's flags that it was timed with.
struct Source {
  std::string code;
  std::vector<std::string> flags;
};

// A connection to one daemon. Several threads may use it at once, and copies share it.
class Session {
 public:
  // The address is "HOST:PORT" or "unix:PATH". It waits up to 5 s for an answer.
  explicit Session(const std::string& address, const Security& security = {});

  // These give one result for each kernel, in order. A kernel that fails or is missing is no Error.
  std::vector<Result> tune(const Query& query, const Search& search = {}) const;
  std::vector<Result> lookup(const Query& query) const;

  // Starts a job that runs on without this program, and returns its id.
  std::string submit(const Query& query, const Search& search = {}) const;
  void cancel(const std::string& job) const;

  // One kernel's stored winner, or nothing for a miss. `symbol` replaces the kernel's name.
  std::optional<Source> source(const Query& query, const std::string& symbol = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace kerntune::client

#pragma GCC visibility pop
