#include "tuner/tunable/source.h"

#include <fmt/format.h>

#include <mutex>
#include <nlohmann/json.hpp>

#include "tuner/base/hash.h"
#include "tuner/search/warm_start.h"
#include "tuner/source/configuration.h"
#include "tuner/source/t1.h"
#include "tuner/tunable/source_space.h"

namespace kerntune {
namespace {

Kernel arrays_of(const SourceKernel& source) {
  Kernel kernel{.name = source.name(), .sizes = source.sizes()};
  for (const SourceArgument& one : source.arguments) {
    if (!one.is_array()) continue;
    const DType type = one.element.type;
    kernel.tensors.push_back({one.name, one.role, type, {one.bytes() / bytes_of(type)}});
  }
  return kernel;
}

int64_t short_hash(const std::string& hex) { return std::stoll(hex.substr(0, 15), nullptr, 16); }

class Source final : public TunableKind, public std::enable_shared_from_this<Source> {
 public:
  explicit Source(SourceKernel kernel) : kernel_(std::move(kernel)) {}

  const std::string& name() const override { return arrays_.name; }
  const std::vector<Size>& sizes() const override { return arrays_.sizes; }
  int64_t repeat() const override { return 1; }
  std::string key() const override { return key_; }
  bool equals(const TunableKind& other) const override {
    return other.source() != nullptr && other.key() == key_;
  }
  std::string text() const override { return text_; }
  const Kernel& formula() const override { return kernel_.formula ? *kernel_.formula : arrays_; }
  const SourceKernel* source() const override { return &kernel_; }
  std::optional<DeviceKind> device() const override { return kernel_.device(); }

  std::string family() const override {
    std::string text = write_t1_without_space(kernel_);
    if (kernel_.checked_against() == CheckedAgainst::default_configuration) {
      text += configuration_text(kernel_, baseline());
    }
    return sha256_hex(text);
  }

  std::string_view checked_against() const override {
    constexpr std::array<std::string_view, 3> kNames{"answers", "formula", "default"};
    return kNames[static_cast<size_t>(kernel_.checked_against())];
  }

  std::map<std::string, std::string> parameters(std::string_view schedule) const override {
    const python::Items values = kernel_.values_at(parse_configuration(kernel_, schedule));
    std::map<std::string, std::string> shown;
    for (size_t i = 0; i < values.size(); ++i) {
      std::string& json = shown[kernel_.parameters[i].name] = spelling_of(values[i]);
      if (const bool* flag = values[i].as<bool>()) json = *flag ? "true" : "false";
      if (!values[i].is_number()) json = nlohmann::json(json).dump();
    }
    return shown;
  }

  CandidateSpace candidates(const Target& target, const SearchOptions& options) const override {
    if (!options.named_space.empty()) {
      throw InputError(fmt::format("the space '{}' is for formulas", options.named_space));
    }
    check_device(target);
    CandidateSpace all = knobs_.candidates(target, options.space, baseline());
    all.values_at = [owner = shared_from_this(), at = all.values_at](const Point& point) {
      return at(point);
    };
    if (!options.schedule.empty()) all.forced = checked(target, {options.schedule});
    return all;
  }

  Program program(const Target& target, std::string_view schedule) const override {
    check_device(target);
    return program_of(kernel_, legal(schedule), target);
  }

  // It may be one that the device cannot launch, since a default of that kind is a failed trial.
  Candidate checked(const Target& /*target*/, const Candidate& candidate) const override {
    return knobs_.candidate(legal(candidate.schedule));
  }
  Candidate named(const Candidate& candidate) const override { return candidate; }

  Likeness likeness() const override {
    Likeness likeness{.structure = short_hash(family()),
                      .outline = short_hash(sha256_hex(kernel_.function + '\n' + kernel_.source))};
    for (const Size& size : sizes()) likeness.extents.push_back(std::max<int64_t>(size.value, 1));
    for (const Tensor& array : arrays_.tensors) {
      if (sizes().empty() && array.role != TensorRole::in)
        likeness.extents.push_back(array.elements());
    }
    for (const int64_t extent : likeness.extents) likeness.scale += std::log2(extent);
    return likeness;
  }

  Candidate adapted(const Target& target, const Candidate& other) const override {
    // Its ranks are among other values.
    KnobValues config = other.config;
    for (const auto& [name, number] : knobs_.numbers_for(settings_in(other.schedule)))
      config[name] = number;
    const CandidateSpace all = candidates(target, {});
    const Point point = adapt(all.space, config);
    return {all.space.identify(point).value_or(""), all.values_at(point)};
  }

  // Without a formula, nothing is known of what it computes or moves.
  Work work() const override { return kernel_.formula ? work_of(*kernel_.formula) : Work{}; }
  double least_ms(const Roofline& /*roofline*/) const override { return 0; }
  bool is_bound_by_peak() const override { return false; }
  double unavoidable_ms(double /*peak*/) const override { return 0; }
  int oldest_checker() const override { return 1; }

 private:
  const Configuration& baseline() const {
    const std::lock_guard lock(mutex_);
    if (baseline_.empty()) baseline_ = default_configuration(kernel_);
    return baseline_;
  }

  void check_device(const Target& target) const {
    if (target.kind == kernel_.device()) return;
    throw InputError(fmt::format("kernel {} is written for {}, not for {}", name(),
                                 name_of(kernel_.device()), name_of(target.kind)));
  }

  Configuration legal(std::string_view schedule) const {
    Configuration configuration = parse_configuration(kernel_, schedule);
    if (const python::Expression* broken = broken_condition(kernel_, configuration)) {
      throw InputError(
          fmt::format("the configuration breaks the condition \"{:.200}\"", broken->text()));
    }
    return configuration;
  }

  const SourceKernel kernel_;
  const Kernel arrays_ = arrays_of(kernel_);
  const std::string text_ = write_t1(kernel_);
  const std::string key_ = sha256_hex(text_);
  const SourceKnobs knobs_{kernel_};
  // It may take a moment to find, and many uses need none.
  mutable std::mutex mutex_;
  mutable Configuration baseline_;
};

}  // namespace

Tunable tunable_of(SourceKernel kernel) {
  return Tunable(std::make_shared<Source>(std::move(kernel)));
}

Tunable source_from_text(std::string_view t1) {
  Tunable kernel = tunable_of(read_t1(t1, "source").kernel);
  // Workers and the store get its own text, which must be within the limits too.
  return kernel->text() == t1 ? kernel : tunable_of(read_t1(kernel->text(), "source").kernel);
}

Program program_of(const SourceKernel& kernel, const Configuration& configuration,
                   const Target& target) {
  Program program{source_of(kernel, configuration)};
  if (!target.is_gpu()) {
    program.source += "#define KERNTUNE_FUNCTION " + function_of(kernel, configuration) + '\n';
    return program;
  }
  const SourceLaunch launch = launch_of(kernel, configuration);
  if (const std::string why = why_unlaunchable(launch, target); !why.empty()) throw InputError(why);
  GpuLaunch call{.function = function_of(kernel, configuration),
                 .shared_bytes = launch.shared_bytes};
  for (size_t axis = 0; axis < 3; ++axis) {
    call.grid.push_back({launch.blocks[axis], static_cast<int>(launch.threads[axis])});
  }
  while (call.grid.size() > 1 && call.grid.back() == GridAxis{}) call.grid.pop_back();
  for (const uint64_t bytes : launch.local_bytes) {
    if (target.kind == DeviceKind::opencl) program.scalars.push_back(bytes);
    if (target.kind == DeviceKind::cuda) call.shared_bytes += static_cast<int64_t>(bytes);
  }
  program.launches = {call};
  return program;
}

}  // namespace kerntune
