#include "worker/runner/gpu_workspace.h"

#include <fmt/format.h>

#include <utility>

#include "worker/runner/watchdog.h"

namespace kerntune::runner {
namespace {

using Cause = GpuError::Cause;

// Up to this size, a tensor is cheaper to fetch than to examine on the device.
constexpr int64_t kSmallTensorBytes = 256 << 10;
// Source starts with an empty cache of compiled kernels, where the digest costs PoCL a second.
constexpr int64_t kSmallOwnInputBytes = 16 << 20;
// Long enough that the few microseconds between two events hardly count.
constexpr Grouping kGpuGrouping{100e-6, 64};

// Runs an action in which only the candidate's code is at work, so that its faults are blamed on
// it. The queue must be idle beforehand.
template <typename Action>
auto on_candidate(Action action) {
  try {
    return action();
  } catch (const GpuError& error) {
    switch (error.cause()) {
      case Cause::source: throw CandidateFault(Kind::compile_error, error.what());
      case Cause::launch: throw CandidateFault(Kind::crash, error.what());
      case Cause::address: throw CandidateFault(Kind::bad_address, error.what());
      case Cause::timeout: throw CandidateFault(Kind::timeout, error.what());
      default: throw;
    }
  }
}

}  // namespace

GpuWorkspace::GpuWorkspace(Load load, Gpu& gpu, GpuServices& services, bool on_host)
    : Workspace(std::move(load)), gpu_(gpu), services_(services), on_host_(on_host) {
  for (const Argument& argument : arguments()) {
    Tensor& tensor = tensors_.emplace_back();
    if (argument.role != TensorRole::in) {
      tensor.buffers.emplace_back(gpu_, argument.bytes, false);
      continue;
    }
    for (const DataSet set : kUsualDataSets) {
      const bool is_used = argument.source_for(set) == set;
      GuardedGpuBuffer& input =
          tensor.buffers.emplace_back(gpu_, is_used ? argument.bytes : 0, true);
      if (is_used) write(static_cast<int>(tensors_.size()) - 1, set, input);
      tensor.fingerprints.push_back(fingerprint(input));
    }
  }
}

void GpuWorkspace::write(int argument, DataSet set, GuardedGpuBuffer& buffer) const {
  if (contents(argument).empty()) return buffer.assign(arguments()[argument].data_for(set));
  buffer.memory().write(0, contents(argument));
}

GuardedGpuBuffer& GpuWorkspace::buffer(int position) {
  if (position == kScratch) return *scratch_;
  return tensors_[position].buffers[buffer_index(position)];
}

std::vector<std::byte> GpuWorkspace::fingerprint(const GuardedGpuBuffer& input) {
  if (input.bytes() == 0) return {};
  const int64_t largest = on_host_ && signature().is_own ? kSmallOwnInputBytes : kSmallTensorBytes;
  if (input.bytes() > largest) return services_.digest(input.memory(), input.bytes());
  std::vector<std::byte> contents(input.bytes());
  input.memory().read(0, contents);
  return contents;
}

void GpuWorkspace::open(const Open& request) {
  gpu_.finish();
  on_candidate([&] {
    Candidate opened{
        on_host_ ? gpu_.build(request.library, request.own) : gpu_.load(request.library),
        request.program};
    opened.program.launches.clear();
    for (const GpuLaunch& launch : request.program.launches) {
      opened.module->prepare(launch);
      (launch.prepares ? opened.preparing : opened.program.launches).push_back(launch);
    }
    candidates_.push_back(std::move(opened));
  });
}

void GpuWorkspace::fit(std::unique_ptr<GuardedGpuBuffer>& space, int64_t bytes) {
  if (space && space->bytes() == bytes) return;
  space.reset();
  try {
    space = std::make_unique<GuardedGpuBuffer>(gpu_, bytes, false);
  } catch (const GpuError& error) {
    if (error.cause() != Cause::out_of_memory) throw;
    // If there is no room even for the guards, this throws and the candidate is not blamed.
    space = std::make_unique<GuardedGpuBuffer>(gpu_, 0, false);
    throw CandidateFault(Kind::crash,
                         fmt::format("its {:.1f} MiB of scratch do not fit: {}",
                                     static_cast<double>(bytes) / (1 << 20), error.what()));
  }
}

void GpuWorkspace::arrange() {
  const Program& chosen = candidates_.at(program()).program;
  fit(scratch_, chosen.scratch_bytes);
  chosen.prepared_bytes > 0 ? fit(lasting_, chosen.prepared_bytes) : lasting_.reset();
  parameters_.clear();
  if (signature().is_own) {
    for (size_t locals = 0; const auto& [position, value] : signature().parameters) {
      GpuParameter& next = parameters_.emplace_back();
      if (position >= 0) next.buffer = &buffer(position).memory();
      if (!value.empty()) next.value = value;
      if (position < 0 && value.empty()) next.local_bytes = chosen.scalars.at(locals++);
    }
    return;
  }
  for (int i = 0; i < std::ssize(tensors_); ++i) parameters_.push_back({&buffer(i).memory()});
  parameters_.push_back({&scratch_->memory()});
  if (lasting_) parameters_.push_back({&lasting_->memory()});
  for (const uint64_t& number : chosen.scalars) {
    parameters_.push_back({.value = std::as_bytes(std::span(&number, 1))});
  }
}

void GpuWorkspace::start(const GpuLaunch& launch) {
  const Candidate& candidate = candidates_[program()];
  candidate.module->call(launch, launch.axes(candidate.program.scalars), parameters_);
}

void GpuWorkspace::prepare(Limits limits) {
  for (const Symbol& symbol : signature().symbols) {
    const GuardedGpuBuffer& from = buffer(symbol.buffer);
    // Its buffer may be one that is written.
    if (arguments()[symbol.buffer].role != TensorRole::in && !contents(symbol.buffer).empty()) {
      assign(symbol.buffer);
    }
    on_candidate([&] {
      candidates_[program()].module->set_symbol(symbol.name, from.memory(), from.bytes());
    });
  }
  if (!lasting_) return;
  lasting_->memory().fill(lasting_->bytes(), poison_of(DType::f32));
  gpu_.finish();
  const Candidate& candidate = candidates_[program()];
  const Watch watch(*this, {limits.timeout});
  on_candidate([&] {
    for (const GpuLaunch& launch : candidate.preparing) {
      start(launch);
    }
    gpu_.finish();
  });
}

void GpuWorkspace::fill(int position, std::byte value) {
  const GuardedGpuBuffer& target = buffer(position);
  if (target.bytes() > 0) target.memory().fill(target.bytes(), value);
}

void GpuWorkspace::assign(int argument) {
  write(argument, set(), buffer(argument));
  if (arguments()[argument].role != TensorRole::in) return;
  tensors_[argument].fingerprints[buffer_index(argument)] = fingerprint(buffer(argument));
}

double GpuWorkspace::call(int calls) {
  const Candidate& candidate = candidates_[program()];
  return on_candidate([&] {
    gpu_.start_timer();
    for (int done = 0; done < calls; ++done) {
      for (const GpuLaunch& launch : candidate.program.launches) {
        start(launch);
      }
    }
    gpu_.stop_timer();
    return gpu_.read_timer();
  });
}

// The time for compiling counts neither towards the result nor towards the limits.
double GpuWorkspace::call_while_compiling(Limits limits) {
  const Candidate& candidate = candidates_[program()];
  return on_candidate([&] {
    double seconds = 0;
    for (const GpuLaunch& launch : candidate.program.launches) {
      gpu_.start_timer();
      start(launch);
      gpu_.stop_timer();
      gpu_.await_start();
      const Watch watch(*this, limits);
      seconds += gpu_.read_timer();
    }
    return seconds;
  });
}

double GpuWorkspace::run(Limits limits) {
  gpu_.finish();
  const bool first = !std::exchange(candidates_[program()].has_run, true);
  if (first && gpu_.compiles_on_launch()) return call_while_compiling(limits);
  const Watch watch(*this, limits);
  return call(1);
}

double GpuWorkspace::time(Limits limits, int calls, bool cold) {
  if (!on_host_) services_.prepare_for_timing();
  if (cold) services_.flush_cache();
  gpu_.finish();
  const Watch watch(*this, limits);
  // With both events and all launches in the queue, the device never waits for the host.
  const int launches = calls * static_cast<int>(candidates_[program()].program.launches.size());
  if (!on_host_) services_.delay(launches + 2);
  return call(calls);
}

// On the host, the gap between two launches is longer than the timer's error.
Grouping GpuWorkspace::grouping() const { return on_host_ ? Grouping{} : kGpuGrouping; }

std::span<const std::byte> GpuWorkspace::bytes(int argument) {
  std::vector<std::byte>& copy = tensors_[argument].on_host;
  copy.resize(arguments()[argument].bytes);
  buffer(argument).memory().read(0, copy);
  return copy;
}

std::optional<Observed> GpuWorkspace::observe_if_ordinary(int argument,
                                                          std::span<const int64_t> offsets) {
  const Argument& declared = arguments()[argument];
  GpuBuffer& output = buffer(argument).memory();
  if (declared.bytes <= kSmallTensorBytes ||
      services_.has_suspects(output, declared.type, declared.bytes)) {
    return std::nullopt;
  }
  return services_.gather(output, declared.type, offsets);
}

// It covers the data set that is not in use too, lest damage there be blamed on a later candidate.
std::optional<Trespass> GpuWorkspace::find_damage() {
  for (int i = 0; i < std::ssize(tensors_); ++i) {
    const Tensor& tensor = tensors_[i];
    for (const GuardedGpuBuffer& each : tensor.buffers) {
      if (!each.guards_intact()) return Trespass{Kind::stray_write, i};
    }
    for (size_t each = 0; each < tensor.fingerprints.size(); ++each) {
      if (fingerprint(tensor.buffers[each]) != tensor.fingerprints[each]) {
        return Trespass{Kind::input_write, i};
      }
    }
  }
  if (!scratch_->guards_intact() || (lasting_ && !lasting_->guards_intact()))
    return Trespass{Kind::stray_write, kScratch};
  return std::nullopt;
}

}  // namespace kerntune::runner
