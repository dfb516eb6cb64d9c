// Kills and freezes workers, their children and the daemon during one job. KERNTUNE_CHAOS_SEED
// picks another sequence of faults.
#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <iterator>
#include <random>
#include <thread>

#include "tests/catch.h"
#include "tests/integration/farm/farm.h"

namespace kerntune::testing {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kFaults = 60;
constexpr int kTrials = 120;
// All faults come before this many trials are stored, but for the batches then on their way.
constexpr int kTrialsUnderFire = 80;
constexpr auto kLease = 1500ms;

// A worker's runner or compiler. Its start time tells it from a later process with its id.
struct Child {
  pid_t pid = 0;
  pid_t parent = 0;
  bool is_runner = false;
  std::string started;

  static Child read(const std::string& pid) {
    const std::string stat = read_text("/proc/" + pid + "/stat");
    std::istringstream after_name(stat.substr(stat.rfind(')') + 1));
    const Rows fields{std::istream_iterator<std::string>(after_name), {}};
    if (fields.size() < 20 || fields[0] == "Z") return {};
    return {std::stoi(pid), std::stoi(fields[1]),
            stat.find("(kerntune-runner)") != std::string::npos, fields[19]};
  }

  bool signal(int number) const {
    return read(std::to_string(pid)).started == started && kill(pid, number) == 0;
  }
};

std::vector<Child> children_of(const Process& worker) {
  std::vector<Child> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (name.find_first_not_of("0123456789") != std::string::npos) continue;
    if (const Child child = Child::read(name); child.pid != 0 && child.parent == worker.pid())
      children.push_back(child);
  }
  return children;
}

class Chaos {
 public:
  enum class Victim : uint8_t { worker, runner, compiler, server };
  struct Fault {
    Victim victim;
    int signal;
  };

  Chaos(Farm& farm, unsigned seed) : farm_(farm), random_(seed) {
    for (size_t i = 0; i < workers_.size(); ++i) start_worker(i);
  }
  ~Chaos() {
    for (const Child& child : frozen_children_) child.signal(SIGKILL);
  }

  // Every kind of fault, the runners' most often, in the seed's order.
  std::vector<Fault> plan() {
    constexpr std::array kVictims{Victim::worker, Victim::runner, Victim::runner, Victim::compiler,
                                  Victim::server};
    std::vector<Fault> faults(kFaults);
    for (size_t i = 0; i < faults.size(); ++i)
      faults[i] = {kVictims[i % kVictims.size()], i % 2 == 0 ? SIGKILL : SIGSTOP};
    std::ranges::shuffle(faults, random_);
    return faults;
  }

  // Returns false if there is no such victim just now.
  bool strike(Fault fault) {
    if (fault.victim == Victim::server) {
      farm_.server().signal(fault.signal);
      if (fault.signal == SIGKILL) {
        farm_.restart();
      } else {
        std::this_thread::sleep_for(freeze_length());
        farm_.server().signal(SIGCONT);
      }
      return true;
    }
    const size_t index = random_() % workers_.size();
    Worker& worker = workers_[index];
    if (fault.victim != Victim::worker) return strike_child(*worker.process, fault);
    worker.process->signal(fault.signal);
    if (fault.signal == SIGKILL) {
      start_worker(index);
    } else {
      worker.thaw = Clock::now() + freeze_length();
    }
    return true;
  }

  // A frozen child is never thawed: its worker must get rid of it.
  void thaw_workers() {
    for (const Worker& worker : workers_) {
      if (worker.process->has_ended())
        throw std::runtime_error("a worker gave up: " + worker.process->err());
      if (Clock::now() >= worker.thaw) worker.process->signal(SIGCONT);
    }
  }

 private:
  struct Worker {
    std::unique_ptr<Process> process;
    Clock::time_point thaw;
  };

  // With a device lock of its own, it stands for a machine.
  void start_worker(size_t index) {
    const std::string folder = farm_.file("machine" + std::to_string(index));
    std::filesystem::create_directory(folder);
    farm_.environment["KERNTUNE_LOCK_DIR"] = folder;
    workers_[index] = {std::make_unique<Process>(farm_, Arguments{"worker", "--device", "cpu"})};
  }

  bool strike_child(const Process& worker, Fault fault) {
    for (const Child& child : children_of(worker)) {
      if (child.is_runner != (fault.victim == Victim::runner) || !child.signal(fault.signal))
        continue;
      if (fault.signal == SIGSTOP) frozen_children_.push_back(child);
      return true;
    }
    return false;
  }

  // One in three outlasts a lease.
  std::chrono::milliseconds freeze_length() {
    return std::chrono::milliseconds(50 + random_() % 300) + (random_() % 3 == 0 ? kLease : 0ms);
  }

  Farm& farm_;
  std::mt19937 random_;
  std::array<Worker, 2> workers_;
  std::vector<Child> frozen_children_;
};

// Returns how many faults struck before the job ended.
size_t run_under_fire(size_t trials, unsigned seed) {
  // No loss here is a candidate's doing, so none may be given up.
  Farm farm({"--lease", std::to_string(kLease.count()) + "ms", "--max-losses", "100"});
  Chaos chaos(farm, seed);
  const std::string id = farm.submit({"--trials", std::to_string(trials), "--threads", "1"});
  Process watcher(farm, {"watch", id, "--json", "--reconnect", "5m"});
  REQUIRE(eventually([&] { return !farm.database().trials().empty(); }));

  Rows stored;
  const auto check_nothing_is_lost = [&](size_t reported) {
    const Rows now = farm.database().trials();
    REQUIRE(now.size() >= std::max(reported, stored.size()));
    REQUIRE(std::equal(stored.begin(), stored.end(), now.begin()));
    stored = now;
  };
  size_t faults = 0;
  for (const Chaos::Fault fault : chaos.plan()) {
    // Paced by the job, so that the faults spread over it on a machine of any speed.
    const auto latest = Clock::now() + 300ms;
    REQUIRE(eventually([&] {
      chaos.thaw_workers();
      return Clock::now() > latest || farm.database().trials().size() >
                                          faults * trials * kTrialsUnderFire / kTrials / kFaults;
    }));
    const Json job = farm.job(id);
    if (job.at("state") == "done") break;
    REQUIRE(eventually([&] {
      chaos.thaw_workers();
      return chaos.strike(fault) || watcher.has_ended();
    }));
    check_nothing_is_lost(job.at("trials"));
    if (stored.size() < trials) ++faults;
  }

  REQUIRE(eventually([&] {
    chaos.thaw_workers();
    return watcher.has_ended();
  }));
  const Finished watched = watcher.wait();
  INFO(watched.err);
  CHECK(watched.status == 0);
  CHECK(Json::parse(watched.out).at("status") == "found");
  CHECK(farm.job(id).at("state") == "done");
  CHECK(farm.job(id).at("trials") == trials);
  check_nothing_is_lost(Json::parse(watched.out).at("trials"));
  CHECK(stored.size() == trials);
  CHECK_FALSE(has_repeats(stored));
  CHECK(farm.database().faults().empty());
  CHECK(farm.database().is_sound());
  return faults;
}

TEST_CASE("a job comes through fifty kills and freezes with every trial stored once") {
  const char* chosen = std::getenv("KERNTUNE_CHAOS_SEED");
  const unsigned seed = chosen == nullptr ? 1 : std::stoul(chosen);
  CAPTURE(seed);
  // Where the test is slow beside the workers, as under a sanitizer, a job may outrun its faults.
  size_t faults = 0;
  for (size_t trials = kTrials; faults < 50 && trials <= 9 * kTrials; trials *= 3) {
    faults = run_under_fire(trials, seed);
  }
  CHECK(faults >= 50);
}

}  // namespace
}  // namespace kerntune::testing
