// The target, the compiler, the control group and the device lock.
#include <dlfcn.h>
#include <unistd.h>

#include "tests/catch.h"
#include "tests/support/worker_environment.h"
#include "worker/device/c_compiler.h"
#include "worker/device/cpu_target.h"
#include "worker/device/device_lock.h"
#include "worker/device/host_limits.h"

namespace kerntune {
namespace {

using testing::ScopedVariable;
using testing::WorkerEnvironment;

TEST_CASE("the detected target is one that this machine runs") {
  const Target target = detect_cpu_target();
  CHECK(host_supports(target.isa));
  CHECK(target.model != "generic");
  CHECK(target.threads == usable_cores());
  CHECK(target.compiler == local_compiler());
  CHECK(target == detect_cpu_target());
}

TEST_CASE("the instruction set can be narrowed, but only to one on offer") {
  for (const std::string_view isa : cpu_isas()) {
    const ScopedVariable variable("KERNTUNE_CPU_ISA", std::string(isa));
    if (host_supports(isa)) {
      CHECK(detect_cpu_target().isa == isa);
    } else {
      CHECK_THROWS_WITH(detect_cpu_target(), has_text("KERNTUNE_CPU_ISA"));
    }
  }
}

TEST_CASE_METHOD(WorkerEnvironment, "the compiler is named by what it says of itself") {
  SECTION("Clang, behind a launcher") {
    const std::string launcher = script("launch", "echo \"Debian $1 version 14.0.6\" >&2\n");
    const ScopedVariable compiler("KERNTUNE_CC", launcher + " clang");
    CHECK(local_compiler() == "clang 14.0.6");
  }
  SECTION("a missing one") {
    const ScopedVariable compiler("KERNTUNE_CC", "no-such-compiler");
    CHECK_THROWS_WITH(detect_cpu_target(), has_text("no-such-compiler") && has_text("apt install"));
  }
}

TEST_CASE_METHOD(WorkerEnvironment, "a library is built only by the target's compiler") {
  const std::string source = "#include <math.h>\ndouble wave(double x) { return cos(x); }\n";
  const std::string path = folder.write("wave.so", "old");
  Target target = detect_cpu_target();
  CHECK_THROWS_WITH(build_shared_library("not C", target, path), has_text("cannot build"));
  CHECK_THROWS_WITH(build_shared_library(source, target, folder.file("absent/wave.so")),
                    has_text("cannot write"));
  target.compiler = "gcc 0.9";
  CHECK_THROWS_WITH(build_shared_library(source, target, path),
                    has_text("gcc 0.9") && has_text(local_compiler()));
  CHECK(testing::read_text(path) == "old");

  build_shared_library(source, detect_cpu_target(), path);
  void* library = dlopen(path.c_str(), RTLD_NOW);
  REQUIRE(library != nullptr);
  CHECK(reinterpret_cast<double (*)(double)>(dlsym(library, "wave"))(0) == 1);
}

TEST_CASE("the tightest control group above the process limits it") {
  const testing::TempDir root;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    root.write(name, text);
  };
  CHECK_FALSE(cgroup_cores(root.path()));
  SECTION("version 2") {
    write("proc/self/cgroup", "0::/pod/box\n");
    write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
    write("sys/fs/cgroup/pod/memory.max", "max\n");
    write("sys/fs/cgroup/pod/box/cpu.max", "max 100000\n");
    write("sys/fs/cgroup/pod/box/memory.max", "4096\n");
    CHECK(cgroup_cores(root.path()) == 2);
    CHECK(cgroup_memory(root.path()) == 4096);
  }
  SECTION("version 1") {
    write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/box\n");
    write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    write("sys/fs/cgroup/cpu,cpuacct/box/cpu.cfs_quota_us", "50000\n");
    write("sys/fs/cgroup/cpu,cpuacct/box/cpu.cfs_period_us", "100000\n");
    CHECK(cgroup_cores(root.path()) == 1);
    CHECK_FALSE(cgroup_memory(root.path()));
  }
}

TEST_CASE_METHOD(WorkerEnvironment, "a device has one holder, whom a waiter names") {
  const Seconds patience(0.05);
  {
    const DeviceLock held("cpu", patience, {});
    CHECK_THROWS_WITH(DeviceLock("cpu", patience, {}),
                      has_text("process " + std::to_string(getpid())));
    CHECK_NOTHROW(DeviceLock("cuda0", patience, {}));
    std::stop_source source;
    source.request_stop();
    CHECK_THROWS_AS(DeviceLock("cpu", Seconds(3600), source.get_token()), Stopped);
  }
  CHECK_NOTHROW(DeviceLock("cpu", patience, {}));
  const auto permissions = std::filesystem::status(folder.file("kerntune-cpu.lock")).permissions();
  CHECK(static_cast<int>(permissions) == 0666);

  const ScopedVariable absent("KERNTUNE_LOCK_DIR", folder.file("absent"));
  CHECK_THROWS_WITH(DeviceLock("cpu", patience, {}), has_text("KERNTUNE_LOCK_DIR"));
}

TEST_CASE_METHOD(WorkerEnvironment, "a silent holder loses the device, and learns of it") {
  const Seconds patience(0.05);
  const DeviceLock frozen("cpu", patience, {});
  CHECK_NOTHROW(frozen.check());
  {
    // To this waiter, the pause between two heartbeats is silence enough.
    const DeviceLock heir("cpu", Seconds(60), {}, /*silence=*/Seconds(0.02));
    CHECK_NOTHROW(heir.check());
    CHECK_THROWS_WITH(frozen.check(), has_text("taken over"));
    CHECK_THROWS_WITH(DeviceLock("cpu", patience, {}), has_text("still in use"));
  }
  CHECK_NOTHROW(DeviceLock("cpu", patience, {}));
}

TEST_CASE("no wait for a child is endless") {
  // It closes its output at once, and leaves the group that would be killed.
  const CommandResult result = run_command(
      {"perl", "-e", "setpgrp(0, getpgrp(getppid())); close STDOUT; close STDERR; sleep"}, {},
      now() + Seconds(1), {});
  CHECK(result.timed_out);
}

}  // namespace
}  // namespace kerntune
