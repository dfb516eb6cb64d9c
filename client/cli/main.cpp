#include <dlfcn.h>
#include <sched.h>

#include <csignal>
#include <exception>
#include <iostream>
#include <vector>

#include "client/cli/commands/commands.h"
#include "client/cli/output/log.h"
#include "tuner/base/error.h"

namespace {

template <typename Function>
Function* loaded(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// XGBoost brings in OpenMP, which binds the process to one core as it loads if OMP_PROC_BIND is
// set. A worker would then count one core, and give only that to its compilers and kernels.
void undo_openmp_binding() {
  const auto places = loaded<int()>("omp_get_num_places");
  const auto size_of = loaded<int(int)>("omp_get_place_num_procs");
  const auto cores_of = loaded<void(int, int*)>("omp_get_place_proc_ids");
  if (places == nullptr || size_of == nullptr || cores_of == nullptr) return;
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (int place = 0; place < places(); ++place) {
    std::vector<int> ids(size_of(place));
    cores_of(place, ids.data());
    for (const int id : ids) CPU_SET(id, &cores);
  }
  if (CPU_COUNT(&cores) > 0) sched_setaffinity(0, sizeof cores, &cores);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace kerntune::cli;
  undo_openmp_binding();
  // A limit on the size of files then fails a write as a full disk does, and is reported.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    Parser parser("Finds the fastest schedule of a kernel, and remembers it.");
    parser.root().examples(
        {"tune gemm.kern --time 30s", "emit gemm.kern -o gemm.c", "tune --help"});
    for (const auto add : kCommands) add(parser.root());
    const Action action = parser.parse({argv + 1, argv + argc});
    silence_log();
    const int status = action();
    if (!std::cout.flush()) throw kerntune::Error("cannot write to standard output");
    return status;
  } catch (const kerntune::InputError& error) {
    print_error(error.what());
    return kExitBadInput;
  } catch (const std::exception& error) {
    print_error(error.what());
    return kExitFailed;
  }
}
