#include "worker/runner/cpu_workspace.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstring>

#include "worker/runner/watchdog.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace kerntune::runner {
namespace {

using Clock = std::chrono::steady_clock;

// Long enough that reading the clock does not count.
constexpr Grouping kGrouping{20e-6, 1 << 16};
constexpr double kLongestReportedMs = 1e9;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double clock_overhead() {
  double least = 1;
  for (int i = 0; i < 32; ++i) least = std::min(least, seconds_since(Clock::now()));
  return least;
}

// Evicts the bytes from every cache of every core.
void flush([[maybe_unused]] std::span<const std::byte> bytes) {
  constexpr uintptr_t kLine = 64;
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  [[maybe_unused]] const auto each_line = [&](auto evict) {
    for (uintptr_t line = start / kLine * kLine; line < start + bytes.size(); line += kLine) {
      evict(line);
    }
  };
#if defined(__x86_64__)
  static const bool has_fast_flush = [] {
    unsigned features = 0;
    unsigned unused = 0;
    return __get_cpuid_count(7, 0, &unused, &features, &unused, &unused) != 0 &&
           (features & bit_CLFLUSHOPT) != 0;
  }();
  if (has_fast_flush) {
    each_line([](uintptr_t line) { asm volatile("clflushopt (%0)" : : "r"(line) : "memory"); });
  } else {
    each_line([](uintptr_t line) { asm volatile("clflush (%0)" : : "r"(line) : "memory"); });
  }
  asm volatile("mfence" : : : "memory");
#elif defined(__aarch64__)
  each_line([](uintptr_t line) { asm volatile("dc civac, %0" : : "r"(line) : "memory"); });
  asm volatile("dsb ish" : : : "memory");
#endif
}

}  // namespace

// A user's own function may count on aligned vectors.
void CpuWorkspace::place(GuardedBuffer& buffer, const Argument& argument, DataSet set) const {
  const Placement usual = set == DataSet::exact ? Placement::misaligned : Placement::at_start;
  buffer.place(argument.bytes, bytes_of(argument.type),
               signature().is_own ? Placement::at_end : usual);
}

void CpuWorkspace::write(int argument, DataSet set, GuardedBuffer& buffer) const {
  const std::span<const std::byte> given = contents(argument);
  if (given.empty()) return arguments()[argument].data_for(set).fill(buffer.data().data());
  std::memcpy(buffer.data().data(), given.data(), given.size());
}

CpuWorkspace::CpuWorkspace(Load load)
    : Workspace(std::move(load)), pointers_(arguments().size() + 2) {
  for (const Argument& argument : arguments()) {
    auto& buffers = buffers_.emplace_back();
    if (argument.role != TensorRole::in) {
      place(*buffers.emplace_back(std::make_unique<GuardedBuffer>(argument.bytes)), argument,
            set());
      continue;
    }
    for (const DataSet set : kUsualDataSets) {
      GuardedBuffer& input = *buffers.emplace_back(std::make_unique<GuardedBuffer>(argument.bytes));
      if (argument.source_for(set) != set) continue;
      place(input, argument, set);
      write(static_cast<int>(buffers_.size()) - 1, set, input);
      input.seal();
    }
  }
}

// A library is never unloaded, because closing the last user of libgomp would pull the code from
// under that library's idle threads.
void CpuWorkspace::open(const Open& request) {
  // A file in memory needs no cleaning up, and works where /tmp forbids execution. It stays open,
  // since the loader would take another library at the same path for this one.
  const int file = memfd_create("candidate", MFD_CLOEXEC);
  const std::string& bytes = request.library;
  if (file < 0 || ::write(file, bytes.data(), bytes.size()) != std::ssize(bytes)) {
    throw Error(std::string("cannot hold a candidate in memory: ") + std::strerror(errno));
  }
  void* library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, kEntryPoint) : nullptr;
  if (entry == nullptr) throw Error(std::string("cannot load a candidate: ") + dlerror());
  candidates_.push_back({request.program, reinterpret_cast<Entry>(entry),
                         reinterpret_cast<Entry>(dlsym(library, kPrepareEntryPoint)),
                         reinterpret_cast<Touch>(dlsym(library, kTouchEntryPoint)),
                         static_cast<const double*>(dlsym(library, kReportedTime))});
}

GuardedBuffer& CpuWorkspace::buffer(int argument) const {
  return *buffers_[argument][buffer_index(argument)];
}

void CpuWorkspace::arrange() {
  for (int i = 0; i < std::ssize(arguments()); ++i) {
    if (arguments()[i].role != TensorRole::in) place(buffer(i), arguments()[i], set());
    pointers_[i] = buffer(i).data().data();
  }
  const auto fit = [&](std::unique_ptr<GuardedBuffer>& space, int64_t bytes) {
    if (bytes > space->capacity()) space = std::make_unique<GuardedBuffer>(bytes);
    space->place(bytes, 1, set() == DataSet::exact ? Placement::at_end : Placement::at_start);
  };
  Program& chosen = candidates_.at(program()).program;
  fit(scratch_, chosen.scratch_bytes);
  fit(lasting_, chosen.prepared_bytes);
  pointers_[arguments().size()] = lasting_->data().data();
  pointers_.back() = chosen.scalars.data();
  clock_overhead_ = clock_overhead();
}

void CpuWorkspace::fill(int position, std::byte value) {
  const std::span<std::byte> data = (position == kScratch ? *scratch_ : buffer(position)).data();
  std::memset(data.data(), static_cast<int>(value), data.size());
}

void CpuWorkspace::assign(int argument) {
  GuardedBuffer& target = buffer(argument);
  const bool is_input = arguments()[argument].role == TensorRole::in;
  if (is_input) target.unseal();
  write(argument, set(), target);
  if (is_input) target.seal();
}

void CpuWorkspace::prepare(Limits limits) {
  const Entry step = candidates_[program()].prepare;
  if (step == nullptr) return;
  std::ranges::fill(lasting_->data(), poison_of(DType::f32));
  call(step, {limits.timeout}, 1);
}

double CpuWorkspace::reported_or(double seconds) const {
  const double* ms = candidates_[program()].reported_ms;
  return ms != nullptr && *ms > 0 && *ms < kLongestReportedMs ? std::max(*ms / 1e3, 1e-9) : seconds;
}

double CpuWorkspace::run(Limits limits) {
  return reported_or(call(candidates_[program()].entry, limits, 1));
}

double CpuWorkspace::call(Entry entry, Limits limits, int calls) {
  void** pointers = pointers_.data();
  void* scratch = scratch_->data().data();
  const Watch watch(*this, limits);
  const Clock::time_point start = Clock::now();
  for (int done = 0; done < calls; ++done) entry(pointers, scratch);
  return seconds_since(start);
}

// A kernel with constants is a layer of a model. There its weights come from memory, while the
// threads have just worked on its other tensors, each on a run of rows.
void CpuWorkspace::cool() {
  const Touch touch = candidates_[program()].touch;
  for (int i = 0; i < std::ssize(arguments()); ++i) flush(buffer(i).data());
  flush(lasting_->data());
  if (touch == nullptr) return flush(scratch_->data());
  for (int i = static_cast<int>(arguments().size()) - 1; i >= 0; --i) {
    const Argument& argument = arguments()[i];
    const std::span<std::byte> data = buffer(i).data();
    if (!argument.is_constant)
      touch(data.data(), std::ssize(data), argument.role == TensorRole::in ? 0 : 1);
  }
}

double CpuWorkspace::time(Limits limits, int calls, bool cold) {
  if (cold) cool();
  return reported_or(call(candidates_[program()].entry, limits, calls) - clock_overhead_);
}

Grouping CpuWorkspace::grouping() const { return reported_or(0) > 0 ? Grouping{} : kGrouping; }

std::optional<Trespass> CpuWorkspace::find_damage() {
  for (int i = 0; i < std::ssize(arguments()); ++i) {
    if (arguments()[i].role != TensorRole::in && !buffer(i).canaries_intact()) {
      return Trespass{Kind::stray_write, i};
    }
  }
  if (!scratch_->canaries_intact() || !lasting_->canaries_intact())
    return Trespass{Kind::stray_write, kScratch};
  return std::nullopt;
}

std::optional<Trespass> CpuWorkspace::explain_fault(const void* address) const {
  for (int i = 0; i < std::ssize(arguments()); ++i) {
    if (!buffer(i).is_near(address)) continue;
    const auto* place = static_cast<const std::byte*>(address);
    const std::span<const std::byte> data = buffer(i).data();
    const bool inside = place >= data.data() && place < data.data() + data.size();
    return Trespass{inside ? Kind::input_write : Kind::stray_access, i};
  }
  if (scratch_->is_near(address) || lasting_->is_near(address))
    return Trespass{Kind::stray_access, kScratch};
  return std::nullopt;
}

}  // namespace kerntune::runner
