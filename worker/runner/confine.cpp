#include "worker/runner/confine.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <link.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "tuner/base/error.h"

namespace kerntune::runner {
namespace {

using Settings = std::map<std::string, std::vector<std::string>>;

constexpr uid_t kNobody = 65534;
constexpr rlim_t kLargestFile = rlim_t{1} << 30;
constexpr rlim_t kMostTasks = 1 << 22;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kHasShadowMemory = true;
#else
constexpr bool kHasShadowMemory = false;
#endif

// By the version of Landlock. The headers may be older than the kernel.
constexpr std::array<uint64_t, 3> kKnownRights{(1 << 13) - 1, (1 << 14) - 1, (1 << 15) - 1};
constexpr uint64_t kTruncate = 1 << 14;
constexpr uint64_t kRefer = 1 << 13;
constexpr uint64_t kReading =
    LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
constexpr uint64_t kWriting = kReading | LANDLOCK_ACCESS_FS_WRITE_FILE | kTruncate;
// No links or pipes, which could mislead the worker when it reads the folder.
constexpr uint64_t kOwning = kWriting | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR |
                             LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |
                             kRefer;

// What reaches beyond the process, or changes a file in ways that Landlock does not see.
constexpr std::string_view kForbiddenCalls =
    "connect accept accept4 io_uring_setup ptrace process_vm_readv process_vm_writev tkill "
    "pidfd_open pidfd_getfd pidfd_send_signal setsid setpgid setpriority ioprio_set unshare setns "
    "keyctl add_key request_key bpf perf_event_open userfaultfd syslog shmget shmat shmctl semget "
    "semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink open_by_handle_at "
    "inotify_add_watch fanotify_mark truncate chmod fchmod fchmodat chown fchown lchown fchownat "
    "utime utimes futimesat utimensat setxattr lsetxattr fsetxattr removexattr lremovexattr "
    "fremovexattr ";
// fchmodat2, setxattrat, removexattrat and file_setattr, which libseccomp may be too old to name.
constexpr std::array kForbiddenNumbers{452, 463, 466, 469};

void require(bool is_done, std::string_view what) {
  if (!is_done) throw Error(fmt::format("{}: {}", what, std::strerror(errno)));
}

void set_limit(int resource, rlim_t most) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(most, limit.rlim_max);
  require(setrlimit(resource, &limit) == 0, "cannot set a limit");
}

// The kernel counts no tasks for root. The right to pass file permissions stays, so that a toolkit
// in root's home still loads, and Landlock bounds it.
void drop_privileges() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> held{};
  require(syscall(SYS_capget, &header, held.data()) == 0, "cannot read capabilities");
  const bool is_root = getuid() == 0 || geteuid() == 0;
  const uint32_t kept = is_root ? held[0].permitted & (1U << CAP_DAC_OVERRIDE) : 0;
  if (is_root) {
    prctl(PR_SET_KEEPCAPS, 1);
    require(setgroups(0, nullptr) == 0 && setresgid(kNobody, kNobody, kNobody) == 0 &&
                setresuid(kNobody, kNobody, kNobody) == 0,
            "cannot change from root to the user nobody");
  }
  held = {{{kept, kept, kept}, {}}};
  require(syscall(SYS_capset, &header, held.data()) == 0, "cannot drop capabilities");
  if (kept != 0) prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_DAC_OVERRIDE, 0, 0);
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "cannot give up new privileges");
}

// The limit counts all of the user's tasks, also in other containers, so the least one that lets
// this process fork tells how many there are.
void limit_tasks(rlim_t allowed) {
  rlimit limit{};
  getrlimit(RLIMIT_NPROC, &limit);
  const auto can_fork = [&](rlim_t most) {
    limit.rlim_cur = std::min(most, limit.rlim_max);
    setrlimit(RLIMIT_NPROC, &limit);
    const pid_t child = fork();
    if (child == 0) _exit(0);
    return child > 0 && waitpid(child, nullptr, 0) == child;
  };
  const rlim_t step = allowed / 8 + 1;
  rlim_t existing = 0;
  while (existing < kMostTasks && !can_fork(existing + step)) existing += step;
  set_limit(RLIMIT_NPROC, existing + allowed);
}

// This program may be what it goes on to run.
void add_own_libraries(std::vector<std::string>& paths) {
  paths.emplace_back("/proc/self/exe");
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t /*size*/, void* list) {
        static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
        return 0;
      },
      &paths);
}

int make_ruleset(Settings& settings) {
  const int64_t version =
      syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  require(version > 0, "this kernel has no Landlock, which came with Linux 5.13");
  const landlock_ruleset_attr handled{kKnownRights[std::min<int64_t>(version, 3) - 1]};
  const auto ruleset =
      static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0));
  require(ruleset >= 0, "cannot use Landlock");
  add_own_libraries(settings["read"]);
  for (const auto& [name, rights] :
       {std::pair{"read", kReading}, {"device", kWriting}, {"folder", kOwning}}) {
    for (const std::string& path : settings[name]) {
      // A rule in /proc lasts only while its path is open.
      const int place = open(path.c_str(), O_PATH | (path.starts_with("/proc/") ? 0 : O_CLOEXEC));
      struct stat status {};
      if (place < 0 || fstat(place, &status) != 0) continue;
      const uint64_t fitting =
          S_ISDIR(status.st_mode) ? kOwning : kWriting & ~LANDLOCK_ACCESS_FS_READ_DIR;
      const landlock_path_beneath_attr rule{rights & fitting & handled.handled_access_fs, place};
      require(syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0,
              "cannot allow " + path);
    }
  }
  return ruleset;
}

void filter_calls(bool may_fork, bool has_driver) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  const auto deny = [&](int call, const std::vector<scmp_arg_cmp>& when = {}, int code = EPERM) {
    // A call that this machine lacks has a negative number.
    if (call < 0) return;
    errno = -seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(code), call, when.size(), when.data());
    require(errno == 0, "cannot build a seccomp filter");
  };
  const auto differs = [](unsigned argument, uint64_t value) {
    return scmp_arg_cmp{argument, SCMP_CMP_NE, value, 0};
  };
  const auto has = [](unsigned argument, uint64_t mask, uint64_t bits) {
    return scmp_arg_cmp{argument, SCMP_CMP_MASKED_EQ, mask, bits};
  };
  for (size_t at = 0, end = 0; (end = kForbiddenCalls.find(' ', at)) != std::string::npos;
       at = end + 1) {
    deny(seccomp_syscall_resolve_name(std::string(kForbiddenCalls.substr(at, end - at)).c_str()));
  }
  for (const int call : kForbiddenNumbers) deny(call, {}, ENOSYS);
  // CUDA's driver needs a local socket, though it can do without a peer. One for datagrams would
  // reach a peer without connect().
  for (const int call : {SCMP_SYS(socket), SCMP_SYS(socketpair)}) {
    deny(call, {differs(0, AF_UNIX)});
    for (const int type : {SOCK_DGRAM, SOCK_RAW}) deny(call, {has(1, 0xf, type)});
  }
  for (const int call :
       {SCMP_SYS(kill), SCMP_SYS(tgkill), SCMP_SYS(rt_sigqueueinfo), SCMP_SYS(rt_tgsigqueueinfo)}) {
    deny(call, {differs(0, getpid())});
  }
  for (const int command : {F_SETOWN, F_SETOWN_EX})
    deny(SCMP_SYS(fcntl), {has(1, UINT32_MAX, command)});
  for (const int request : {FIOSETOWN, SIOCSPGRP})
    deny(SCMP_SYS(ioctl), {has(1, UINT32_MAX, request)});
  for (const int call : {SCMP_SYS(prlimit64), SCMP_SYS(sched_setscheduler), SCMP_SYS(sched_setattr),
                         SCMP_SYS(sched_setparam)}) {
    deny(call, {differs(0, 0)});
  }
  // Its flags cannot be seen, and the C library falls back on clone().
  deny(SCMP_SYS(clone3), {}, ENOSYS);
  deny(SCMP_SYS(clone), {has(0, CLONE_NEWUSER, CLONE_NEWUSER)});
  if (!may_fork) {
    deny(SCMP_SYS(clone), {has(0, CLONE_THREAD, 0)});
    for (const int call : {SCMP_SYS(fork), SCMP_SYS(vfork)}) deny(call);
  }
  // The limit on memory counts neither shared memory nor stacks.
  constexpr uint64_t kSharedMemory = MAP_SHARED | MAP_ANONYMOUS;
  if (!has_driver) deny(SCMP_SYS(mmap), {has(3, kSharedMemory, kSharedMemory)});
  deny(SCMP_SYS(mmap), {has(3, MAP_GROWSDOWN, MAP_GROWSDOWN)});
  errno = -seccomp_load(filter);
  require(errno == 0, "cannot use seccomp");
}

void confine(Settings& settings) {
  // Should the machine run out all the same, this goes first.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  require(chdir(settings.at("folder").at(0).c_str()) == 0, "cannot enter its folder");
  const int ruleset = make_ruleset(settings);
  if (geteuid() == 0)
    require(chown(".", kNobody, kNobody) == 0, "cannot give its folder to the user nobody");
  drop_privileges();
  limit_tasks(std::stoull(settings.at("tasks").at(0)));
  const rlim_t memory = std::stoull(settings.at("memory").at(0));
  if (!kHasShadowMemory) set_limit(RLIMIT_DATA, memory);
  set_limit(RLIMIT_FSIZE, kLargestFile);
  set_limit(RLIMIT_CORE, 0);
  require(syscall(SYS_landlock_restrict_self, ruleset, 0) == 0, "cannot use Landlock");
  filter_calls(settings.contains("forks"), settings.contains("driver"));
}

}  // namespace

void run_confined(char** words) {
  try {
    Settings settings;
    for (; *words != nullptr && *words != std::string_view("--"); ++words) {
      const std::string word = *words;
      settings[word.substr(0, word.find('='))].push_back(word.substr(word.find('=') + 1));
    }
    if (*words == nullptr || words[1] == nullptr) throw Error("there is no command");
    confine(settings);
    execvp(words[1], words + 1);
    require(false, fmt::format("cannot run '{}'", words[1]));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
  }
  _exit(1);
}

}  // namespace kerntune::runner
