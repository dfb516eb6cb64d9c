#include "worker/device/library_cache.h"

#include <fmt/format.h>

#include "tuner/base/hash.h"

namespace kerntune {
namespace {

constexpr size_t kMaxCachedBytes = 128 << 20;

constexpr std::string_view kTouch = R"(
void {}(volatile char *data, __INT64_TYPE__ bytes, int writes) {{
#pragma omp parallel for schedule(static) num_threads({})
  for (__INT64_TYPE__ i = 0; i < bytes; i += 64) {{
    const char value = data[i];
    if (writes) data[i] = value;
  }}
}}
)";

std::string with_entry_point(const Program& program, const Kernel& kernel, int threads) {
  std::string arguments;
  const int count = kernel.argument_count();
  for (int i = 0; i < count; ++i) arguments += fmt::format("kt_args[{}], ", i);
  arguments +=
      program.prepared_bytes > 0 ? fmt::format("kt_space, kt_args[{}]", count) : "kt_space";
  for (size_t i = 0; i < program.scalars.size(); ++i) {
    arguments += fmt::format(", ((const __INT64_TYPE__ *)kt_args[{}])[{}]", count + 1, i);
  }
  const auto entry = [&](std::string_view name, std::string_view function) {
    return fmt::format("\nvoid {}(void **kt_args, void *kt_space) {{ {}({}); }}\n", name, function,
                       arguments);
  };
  return program.source + entry(runner::kEntryPoint, "kt_kernel") +
         (program.prepared_bytes > 0 ? entry(runner::kPrepareEntryPoint, "kt_prepare") : "") +
         (kernel.has_constants() ? fmt::format(kTouch, runner::kTouchEntryPoint, threads) : "");
}

}  // namespace

Built LibraryCache::build(const Kernel& kernel, const Target& target, const DeviceChoice& device,
                          const Program& program, Seconds timeout, Instant deadline,
                          const std::stop_token& stop) {
  const std::string source = target.is_gpu()   ? program.source
                             : own_ != nullptr ? program.source + own_->entry_point()
                                               : with_entry_point(program, kernel, target.threads);
  const OwnCode own = own_ != nullptr && target.is_gpu() ? own_->own_code(program) : OwnCode{};
  // The code is the same whatever its scalars are.
  Program blank = program;
  std::ranges::fill(blank.scalars, 0);
  const std::string code_key =
      sha256_hex(target_key(target) + runner::pack(runner::Open{source, blank}));
  const std::string key = fmt::format("{} {}", code_key, fmt::join(program.scalars, " "));
  if (SharedLibrary known = find(key)) return known;
  if (const SharedLibrary alike = own_ == nullptr ? find(code_key) : nullptr) {
    auto library = std::make_shared<Library>(*alike);
    library->program.scalars = program.scalars;
    keep(key, library);
    return library;
  }

  const Instant own_deadline = now() + timeout;
  Compiled compiled = compile(source, own, target, device, std::min(own_deadline, deadline), stop);
  if (compiled.status == Compiled::Status::ok) {
    Library made{{std::move(compiled.library), program, own}, compiled.spill_bytes};
    if (!compiled.function.empty()) made.program.launches.at(0).function = compiled.function;
    made.program.source = {};
    auto library = std::make_shared<const Library>(std::move(made));
    keep(key, library);
    if (!program.scalars.empty()) keep(code_key, library);
    return library;
  }
  const bool timed_out = compiled.status == Compiled::Status::timed_out;
  if (timed_out && deadline < own_deadline) return {};
  if (!timed_out) {
    return Measurement{.outcome = Outcome::compile_error,
                       .message = std::move(compiled.diagnostics)};
  }
  return Measurement{
      .outcome = Outcome::timeout,
      .message = fmt::format("compiling took over {:g} s; a longer --trial-timeout allows more",
                             timeout.count())};
}

Compiled LibraryCache::compile(const std::string& source, const OwnCode& own, const Target& target,
                               const DeviceChoice& device, Instant deadline,
                               const std::stop_token& stop) {
  if (!target.is_gpu()) {
    return own_ != nullptr ? compile_own_c(source, own_->c_build(), *sandbox_, deadline, stop)
                           : compile_c(source, target, deadline, stop);
  }
  // The runner compiles it between runs. PoCL would do so anyway, for the size of the work-group.
  // Only a sandbox is sure to have a cache in which compilers can leave the first half of that
  // work.
  if (device.on_host() && own_ == nullptr) return {.library = source};
  return gpu_compilers_.compile(device, source, own, deadline, stop);
}

SharedLibrary LibraryCache::find(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto known = libraries_.find(key);
  return known == libraries_.end() ? nullptr : known->second;
}

void LibraryCache::keep(const std::string& key, const SharedLibrary& library) {
  const std::lock_guard lock(mutex_);
  if (bytes_ > kMaxCachedBytes) {
    libraries_.clear();
    bytes_ = 0;
  }
  if (libraries_.emplace(key, library).second) bytes_ += library->library.size();
}

void LibraryCache::clear() {
  gpu_compilers_.clear();
  const std::lock_guard lock(mutex_);
  libraries_.clear();
  bytes_ = 0;
}

}  // namespace kerntune
