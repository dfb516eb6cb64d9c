#include "client/cli/input/workload.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "client/cli/input/kernel_file.h"
#include "tuner/base/error.h"

namespace kerntune::cli {
namespace {

constexpr size_t kMostSweptKernels = 10'000;
constexpr size_t kMostListed = 40;

template <typename Range, typename Value, typename Projection = std::identity>
bool contains(const Range& range, const Value& value, Projection projection = {}) {
  return std::ranges::find(range, value, projection) != range.end();
}

// A kernel that the command line selects, before its sizes are swept.
struct Choice {
  KernelFile* file;
  size_t position;
  Tunable kernel;

  bool can_set(const std::string& size) const {
    return !file->has_fixed_sizes() && contains(kernel->sizes(), size, &Size::name);
  }
};

std::vector<KernelFile> read_files(const KernelOptions& options) {
  std::vector<KernelFile> files;
  for (const std::string& path : options.files) {
    // Patterns that overlap name a file twice, which must not double its weight in the total.
    const bool repeated = std::ranges::any_of(files, [&](const KernelFile& file) {
      std::error_code ignored;
      return std::filesystem::equivalent(file.path(), path, ignored);
    });
    if (!repeated) files.emplace_back(path, options.names);
  }
  return files;
}

std::vector<Choice> choose(std::vector<KernelFile>& files, const std::vector<std::string>& wanted,
                           const SizeOverrides& sizes) {
  std::vector<Choice> choices;
  std::vector<std::string> names;
  for (KernelFile& file : files) {
    const std::vector<Tunable>& kernels = file.kernels(sizes);
    for (size_t i = 0; i < kernels.size(); ++i) {
      names.push_back(kernels[i]->name());
      choices.push_back({&file, i, kernels[i]});
    }
    names.insert(names.end(), file.other_names().begin(), file.other_names().end());
  }
  for (const std::string& name : wanted) {
    if (contains(names, name)) continue;
    throw InputError(
        fmt::format("there is no kernel named '{}'; the kernels are: {}", name, listed(names)));
  }
  return choices;
}

void check_settable(const std::vector<Choice>& choices, const std::string& name) {
  std::set<std::string> sizes;
  std::string hint;
  for (const Choice& choice : choices) {
    if (choice.can_set(name)) return;
    if (choice.file->has_fixed_sizes()) {
      hint = fmt::format("; the sizes of a JSON kernel ({}) are fixed", choice.file->path());
      continue;
    }
    for (const Size& size : choice.kernel->sizes()) sizes.insert(size.name);
  }
  if (!sizes.empty()) hint = "; their sizes are: " + listed({sizes.begin(), sizes.end()}) + hint;
  throw InputError(fmt::format("no selected kernel has a size {} to set{}", name, hint));
}

// Every combination of values for the sizes that the kernel has. The last size varies fastest.
std::vector<SizeOverrides> combinations(const Choice& choice, const std::vector<Sweep>& sweeps,
                                        const SizeOverrides& first, size_t kernels_so_far) {
  std::vector<SizeOverrides> points{first};
  for (const Sweep& sweep : sweeps) {
    if (!choice.can_set(sweep.size)) continue;
    if (kernels_so_far + points.size() * sweep.values.size() > kMostSweptKernels) {
      throw InputError(fmt::format("the sizes give more than the limit of {} kernels for a command",
                                   kMostSweptKernels));
    }
    std::vector<SizeOverrides> longer;
    for (const SizeOverrides& point : points) {
      for (const int64_t value : sweep.values) longer.emplace_back(point)[sweep.size] = value;
    }
    points = std::move(longer);
  }
  return points;
}

std::string label_at(const Choice& choice, const std::vector<Sweep>& sweeps,
                     const SizeOverrides& point) {
  std::vector<Size> sizes;
  for (const Sweep& sweep : sweeps) {
    if (choice.can_set(sweep.size)) sizes.push_back({sweep.size, point.at(sweep.size)});
  }
  return label_of(choice.kernel->name(), sizes);
}

}  // namespace

Workload load_workload(const KernelOptions& options) {
  SizeOverrides first;
  for (const Sweep& sweep : options.sweeps) first[sweep.size] = sweep.values.front();
  std::vector<KernelFile> files = read_files(options);
  const std::vector<Choice> choices = choose(files, options.names, first);
  for (const Sweep& sweep : options.sweeps) check_settable(choices, sweep.size);

  std::map<std::string, int> uses_of_name;
  for (const Choice& choice : choices) ++uses_of_name[choice.kernel->name()];

  Workload workload;
  for (const Choice& choice : choices) {
    const std::string place =
        uses_of_name[choice.kernel->name()] > 1 ? choice.file->path() + ":" : "";
    for (const SizeOverrides& point :
         combinations(choice, options.sweeps, first, workload.kernels.size())) {
      workload.kernels.push_back(choice.file->kernels(point)[choice.position]);
      workload.labels.push_back(place + label_at(choice, options.sweeps, point));
    }
  }
  for (const KernelFile& file : files) {
    workload.data.insert(file.data().begin(), file.data().end());
    workload.notes.insert(file.notes().begin(), file.notes().end());
  }
  return workload;
}

void Workload::add(const Workload& other, size_t index) {
  const Tunable& kernel = kernels.emplace_back(other.kernels[index]);
  labels.push_back(other.labels[index]);
  if (kernel->source() == nullptr) return;
  notes.insert(*other.notes.find(kernel->key()));
  for (const SourceArgument& argument : kernel->source()->arguments) {
    for (const std::string& hash : {argument.data.hash, argument.answer.value_or(Data{}).hash}) {
      if (other.data.contains(hash)) data.emplace(hash, other.data.at(hash));
    }
  }
}

TargetOptions target_for(const Workload& workload, TargetOptions target) {
  if (const std::optional<DeviceKind> kind = device_of_sources(workload.kernels)) {
    const auto source =
        std::ranges::find(workload.kernels, kind, [](const Tunable& one) { return one->device(); });
    target.require(*kind, "the source of " + (*source)->name());
  }
  return target;
}

Workload in_parts(Workload workload) {
  const std::vector<std::string> labels = std::exchange(workload.labels, {});
  for (size_t i = 0; const Tunable& kernel : std::exchange(workload.kernels, {})) {
    for (const KernelPart& part : parts_or_whole(kernel)) {
      workload.kernels.push_back(part.kernel);
      workload.labels.push_back(label_of_part(labels[i], part.ranges));
    }
    ++i;
  }
  return workload;
}

std::string label_of_part(const std::string& label, const std::string& ranges) {
  if (ranges.empty()) return label;
  if (!label.ends_with(']')) return fmt::format("{}[{}]", label, ranges);
  return fmt::format("{},{}]", label.substr(0, label.size() - 1), ranges);
}

std::string label_of(const std::string& name, const std::vector<Size>& sizes) {
  std::string settings;
  for (const Size& size : sizes) settings += fmt::format(",{}={}", size.name, size.value);
  return sizes.empty() ? name : fmt::format("{}[{}]", name, settings.substr(1));
}

std::string listed(const std::vector<std::string>& names) {
  const size_t shown = std::min(names.size(), kMostListed);
  std::string text = fmt::format("{}", fmt::join(names.begin(), names.begin() + shown, ", "));
  if (shown < names.size()) text += fmt::format(" and {} more", names.size() - shown);
  return text;
}

}  // namespace kerntune::cli
