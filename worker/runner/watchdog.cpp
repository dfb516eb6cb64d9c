#include "worker/runner/watchdog.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <ctime>
#include <thread>

namespace kerntune::runner {
namespace {

constexpr suseconds_t kTickMicroseconds = 10'000;

// Written before `watched` is set, and read by the signal handlers only while it is.
struct {
  Limits limits;
  double wall_start = 0;
  double cpu_start = 0;
} watch;
std::atomic<const Workspace*> watched = nullptr;

double read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

void on_alarm(int) {
  if (watched == nullptr) return;
  const double wall = read_clock(CLOCK_MONOTONIC) - watch.wall_start;
  const double cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID) - watch.cpu_start;
  if (wall >= watch.limits.timeout) give_up(Kind::timeout);
  if (std::min(wall, cpu) >= watch.limits.too_slow) give_up(Kind::too_slow);
}

void on_fault(int signal, siginfo_t* info, void*) {
  if (const Workspace* workspace = watched) {
    if (const auto trespass = workspace->explain_fault(info->si_addr)) {
      give_up(trespass->kind, trespass->buffer);
    }
  }
  std::signal(signal, SIG_DFL);
  raise(signal);
}

// Unlike PR_SET_PDEATHSIG, this follows the worker's process and not the thread that spawned us.
void exit_with_worker() {
  pollfd socket{kSocket, POLLRDHUP, 0};
  while (poll(&socket, 1, -1) <= 0) {
  }
  _exit(0);
}

}  // namespace

void install_watchdog() {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);

  struct sigaction alarm {};
  alarm.sa_handler = on_alarm;
  alarm.sa_flags = SA_RESTART;
  sigaction(SIGALRM, &alarm, nullptr);
  struct sigaction fault {};
  fault.sa_sigaction = on_fault;
  fault.sa_flags = SA_SIGINFO;
  sigaction(SIGSEGV, &fault, nullptr);

  std::thread(exit_with_worker).detach();
}

void hide_from_crash_reporters() { prctl(PR_SET_DUMPABLE, 0); }

void give_up(Kind kind, int buffer) {
  send_message(kSocket, kind, {}, buffer);
  _exit(0);
}

Watch::Watch(const Workspace& workspace, Limits limits) {
  watch = {limits, read_clock(CLOCK_MONOTONIC), read_clock(CLOCK_PROCESS_CPUTIME_ID)};
  watched = &workspace;
  // No tick disturbs a run that stays within its limits.
  const double first = std::clamp(std::min(limits.timeout, limits.too_slow), 1e-6, 1e6);
  const auto microseconds = static_cast<int64_t>(first * 1e6) + 1;
  const itimerval timer{{0, kTickMicroseconds},
                        {microseconds / 1'000'000, microseconds % 1'000'000}};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

Watch::~Watch() {
  watched = nullptr;
  const itimerval off{};
  setitimer(ITIMER_REAL, &off, nullptr);
}

}  // namespace kerntune::runner
