#include "worker/device/library_cache.h"

#include <fmt/format.h>

#include <atomic>
#include <future>

#include "tuner/base/hash.h"
#include "worker/device/c_compiler.h"
#include "worker/device/cpu_target.h"

namespace kerntune {
namespace {

constexpr size_t kMaxCachedBytes = 128 << 20;

std::string with_entry_point(const Program& program, const Kernel& kernel) {
  std::string arguments;
  for (int i = 0; i < kernel.argument_count(); ++i) arguments += fmt::format("kt_args[{}], ", i);
  return fmt::format("{}\nvoid {}(void **kt_args, void *kt_space) {{ kt_kernel({}kt_space); }}\n",
                     program.source, runner::kEntryPoint, arguments);
}

Built compile(const std::string& source, int64_t scratch_bytes, const Target& target,
              Seconds timeout, Instant deadline, const std::stop_token& stop) {
  const Instant own_deadline = now() + timeout;
  Compiled compiled = compile_c(source, target, std::min(own_deadline, deadline), stop);
  if (compiled.status == Compiled::Status::ok) {
    return std::make_shared<const Library>(Library{std::move(compiled.library), scratch_bytes});
  }
  const bool timed_out = compiled.status == Compiled::Status::timed_out;
  if (timed_out && deadline < own_deadline) return {};
  return Measurement{.outcome = timed_out ? Outcome::timeout : Outcome::compile_error,
                     .message = std::move(compiled.diagnostics)};
}

}  // namespace

std::vector<Built> LibraryCache::build(const Kernel& kernel, const Target& target,
                                       std::span<const Program> programs, const BuildLimits& limits,
                                       const std::stop_token& stop) {
  if (bytes_ > kMaxCachedBytes) clear();
  std::vector<Built> built(programs.size());
  std::vector<std::string> keys(programs.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < programs.size(); i = next++) {
      if (i > 0 && now() >= limits.last_start) return;
      const std::string source = with_entry_point(programs[i], kernel);
      const int64_t scratch_bytes = programs[i].scratch_bytes;
      keys[i] = sha256_hex(fmt::format("{} {} {}", target_key(target), scratch_bytes, source));
      const auto known = libraries_.find(keys[i]);
      built[i] =
          known != libraries_.end()
              ? known->second
              : compile(source, scratch_bytes, target, limits.timeout,
                        i == 0 && limits.finish_first ? Instant::max() : limits.deadline, stop);
    }
  };
  std::vector<std::future<void>> threads(std::min<size_t>(usable_cores(), programs.size()));
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, work);
  for (std::future<void>& thread : threads) thread.get();

  for (size_t i = 0; i < built.size(); ++i) {
    const auto* library = std::get_if<SharedLibrary>(&built[i]);
    if (library != nullptr && libraries_.emplace(keys[i], *library).second) {
      bytes_ += (*library)->bytes.size();
    }
  }
  return built;
}

void LibraryCache::clear() {
  libraries_.clear();
  bytes_ = 0;
}

}  // namespace kerntune
