#include "tests/integration/cli/sandbox.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <sstream>
#include <thread>

namespace kerntune::testing {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

}  // namespace

const char* const kGemm = R"(kernel gemm {
  size M = 6, N = 24, K = 20
  in A: f32[M, K]
  in B: f32[K, N]
  out C: f32[M, N]
  C[i, j] = sum(k < K: A[i, k] * B[k, j])
}
)";

Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(90);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

Sandbox::Sandbox()
    : environment{{"HOME", path()},
                  {"TMPDIR", path()},
                  {"KERNTUNE_DB", file("cache.db")},
                  {"KERNTUNE_LOCK_DIR", path()},
                  {"KERNTUNE_CUDA_DRIVER", file("no-driver.so")},
                  {"OCL_ICD_VENDORS", path()}} {
  for (const char* name : {"PATH", "LD_LIBRARY_PATH", "ASAN_OPTIONS", "LSAN_OPTIONS",
                           "UBSAN_OPTIONS", "TSAN_OPTIONS"}) {
    if (const char* value = std::getenv(name)) environment[name] = value;
  }
  write("gemm.kern", kGemm);
}

Finished Sandbox::run(const Arguments& arguments) const { return Process(*this, arguments).wait(); }

std::string Sandbox::output(const Arguments& arguments) const {
  const Finished finished = run(arguments);
  if (finished.status == 0) return finished.out;
  throw std::runtime_error(arguments.at(0) + " exited with " + std::to_string(finished.status) +
                           ": " + finished.err);
}

Process::Process(const Sandbox& sandbox, const Arguments& arguments, const std::string& program) {
  Arguments command = arguments;
  command.insert(command.begin(), program);
  std::vector<std::string> variables;
  for (const auto& [name, value] : sandbox.environment) {
    variables.emplace_back(name).append("=").append(value);
  }

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, logs_.file("out").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_addopen(&actions, 2, logs_.file("err").c_str(), O_WRONLY | O_CREAT,
                                   0600);
  posix_spawn_file_actions_addchdir_np(&actions, sandbox.path().c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  const int error = posix_spawnp(&pid_, program.c_str(), &actions, &attributes,
                                 pointers_to(command).data(), pointers_to(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::runtime_error("cannot start " + program);
}

Process::~Process() {
  if (pid_ == 0) return;
  signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::signal(int number) const {
  if (pid_ != 0) kill(-pid_, number);
}

bool Process::has_ended() const {
  siginfo_t change{};
  return pid_ == 0 ||
         (waitid(P_PID, pid_, &change, WEXITED | WNOHANG | WNOWAIT) == 0 && change.si_pid != 0);
}

Finished Process::wait() {
  int status = 0;
  if (!eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; })) {
    throw std::runtime_error("the program does not end; it printed: " + err());
  }
  pid_ = 0;
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), out(), err()};
}

Daemon::Daemon(Sandbox& sandbox, const Arguments& options, const std::string& listen)
    : process(sandbox, Arguments{"serve", "--listen", listen, "--db", "daemon.db"} + options) {
  eventually([&] { return process.out().ends_with('\n') || process.has_ended(); });
  const std::string line = process.out();
  const std::string greeting = "listening on ";
  if (!line.starts_with(greeting)) {
    throw std::runtime_error("the daemon does not start; it printed: " + line + process.err());
  }
  std::istringstream(line.substr(greeting.size())) >> address;
  sandbox.environment["KERNTUNE_SERVER"] = address;
}

}  // namespace kerntune::testing
