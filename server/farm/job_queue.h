#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

namespace kerntune {

struct JobWork;

// The order in which jobs are offered a worker, kept up as they change so that no call looks at
// them all. It goes by priority. Within one, the client that holds the fewest workers goes first,
// and then the one that has had the least of their time. A client's own jobs take turns.
class JobQueue {
 public:
  // When it was last served, and then how long ago it came: the newest goes first.
  using Turn = std::pair<uint64_t, int64_t>;
  // A client's jobs of one priority that can use the same workers, in their turns. Never empty.
  using Lane = std::map<Turn, JobWork*>;

  // Adds the job, or moves it to where it now belongs.
  void file(JobWork& work);
  void remove(const JobWork& work);
  // Counts a worker's time against a client that has a job.
  void charge(const std::string& client, double seconds);

  // In serving order. Valid until the next file() or remove().
  std::vector<const Lane*> lanes() const;

 private:
  struct LaneKey {
    int priority = 0;
    std::string client;
    std::string selector;
    std::string device;
    bool has_source = false;
    auto operator<=>(const LaneKey&) const = default;
  };
  struct Place {
    LaneKey lane;
    Turn turn;
    size_t workers = 0;
  };
  struct Account {
    size_t jobs = 0;
    size_t workers = 0;
    double seconds = 0;
  };

  Account& account_of(const std::string& client);

  std::map<LaneKey, Lane> lanes_;
  std::unordered_map<const JobWork*, Place> places_;
  std::map<std::string, Account> accounts_;  // Of each client that has a job.
};

}  // namespace kerntune
