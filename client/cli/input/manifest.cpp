#include "client/cli/input/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "client/cli/input/files.h"
#include "client/cli/input/kernel_file.h"
#include "server/cache/device_selector.h"
#include "tuner/base/error.h"
#include "tuner/base/text.h"
#include "tuner/kernel/syntax/json.h"

namespace kerntune::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExample =
    R"([{"files": ["gemm.kern"], "sizes": {"M": [1, 8]}, "devices": ["cpu"]}])";

auto target_of(const TargetOptions& target) {
  return std::tie(target.device, target.threads, target.cache, target.tf32, target.winograd);
}

std::string target_name(const TargetOptions& target) {
  std::string name = target.device.empty() ? "the best device" : target.device;
  if (target.threads > 0) name += fmt::format(", threads {}", target.threads);
  if (target.cache) name += fmt::format(", cache {}", name_of(*target.cache));
  if (target.winograd) name += ", winograd";
  return target.tf32 ? name + ", tf32" : name;
}

class ManifestReader {
 public:
  ManifestReader(const std::string& path, const TargetOptions& defaults)
      : source_(read_input(path), path),
        folder_(fs::path(path).parent_path()),
        defaults_(defaults) {}

  std::vector<ManifestGroup> read() {
    const JsonValue manifest =
        parse_json(source_, fmt::format("a manifest looks like {}", kExample));
    for (const JsonValue& entry : list(manifest, "the manifest")) read_entry(entry);
    return std::move(groups_);
  }

 private:
  void read_entry(const JsonValue& entry) {
    if (entry.kind != JsonValue::Kind::object) {
      source_.fail(entry.offset,
                   fmt::format("a manifest is a list of objects, such as {}", kExample));
    }
    KernelOptions kernels;
    TargetOptions target = defaults_;
    std::vector<std::string> devices;
    std::vector<int> thread_counts;
    for (const JsonValue& field : entry.items) {
      if (field.key == "files") {
        for (const JsonValue& file : list(field)) kernels.files.push_back(path_of(file));
      } else if (field.key == "kernels") {
        for (const JsonValue& name : list(field))
          kernels.names.push_back(text(name, "a kernel's name"));
      } else if (field.key == "sizes") {
        kernels.sweeps = sweeps_of(field);
      } else if (field.key == "devices") {
        for (const JsonValue& device : list(field)) devices.push_back(device_of(device));
      } else if (field.key == "threads") {
        for (const JsonValue& count : list(field)) thread_counts.push_back(threads_of(count));
      } else if (field.key == "cache") {
        target.cache = at(field, [&] { return parse_cache_mode("'cache'", field.text); });
      } else if (field.key == "tf32" || field.key == "winograd") {
        if (field.kind != JsonValue::Kind::boolean) {
          source_.fail(field.offset, fmt::format("'{}' takes true or false", field.key));
        }
        (field.key == "tf32" ? target.tf32 : target.winograd) = field.number != 0;
      } else {
        source_.fail(field.key_offset,
                     fmt::format("unknown field '{}'; an entry has files, kernels, sizes, devices, "
                                 "threads, cache, tf32 and winograd",
                                 field.key));
      }
    }
    if (kernels.files.empty()) source_.fail(entry.offset, "this entry has no 'files'");
    if (devices.empty()) devices = {defaults_.device};
    if (thread_counts.empty()) thread_counts = {defaults_.threads};

    const Workload workload = at(entry, [&] { return load_workload(kernels); });
    for (const std::string& device : devices) {
      for (const int threads : thread_counts) {
        at(entry, [&] {
          // Without a device, the language of any source chooses one.
          const std::string chosen = target_for(workload, {.device = device}).device;
          add(on_device(target, chosen, threads), workload);
        });
      }
    }
  }

  // One entry may name several kinds of device, so each takes only the settings that suit it.
  static TargetOptions on_device(TargetOptions target, const std::string& device, int threads) {
    const std::optional<DeviceKind> kind = DeviceSelector(device).kind();
    target.device = device;
    target.threads = kind.value_or(DeviceKind::cpu) == DeviceKind::cpu ? threads : 0;
    target.tf32 = target.tf32 && kind.value_or(DeviceKind::cuda) == DeviceKind::cuda;
    target.winograd = target.winograd && kind.value_or(DeviceKind::cpu) == DeviceKind::cpu;
    target.settle();
    return target;
  }

  void add(const TargetOptions& target, const Workload& workload) {
    auto group = std::ranges::find_if(
        groups_, [&](const ManifestGroup& g) { return target_of(g.target) == target_of(target); });
    if (group == groups_.end()) group = groups_.insert(group, {target, target_name(target)});
    Workload& all = group->workload;
    const auto earlier = std::ssize(all.kernels);
    for (size_t i = 0; i < workload.kernels.size(); ++i) {
      const auto end = all.kernels.begin() + earlier;
      if (std::find(all.kernels.begin(), end, workload.kernels[i]) != end) continue;
      all.add(workload, i);
    }
  }

  // Gives an error of `read` the value's place, unless it has a place in another file.
  template <typename Read>
  auto at(const JsonValue& value, const Read& read) const -> decltype(read()) {
    try {
      return read();
    } catch (const InputError& error) {
      if (has_place(error.what())) throw;
      source_.fail(value.offset, error.what());
    }
  }

  std::span<const JsonValue> list(const JsonValue& value, const std::string& name) const {
    if (value.as_list().empty()) source_.fail(value.offset, name + " is an empty list");
    return value.as_list();
  }
  std::span<const JsonValue> list(const JsonValue& field) const {
    return list(field, fmt::format("'{}'", field.key));
  }

  std::string text(const JsonValue& value, std::string_view what) const {
    if (value.text.empty()) source_.fail(value.offset, fmt::format("expected {} in quotes", what));
    return value.text;
  }

  std::string path_of(const JsonValue& value) const {
    std::string path = folder_ / text(value, "a file's name");
    std::error_code error;
    if (fs::exists(path, error)) return path;
    source_.fail(value.offset,
                 fmt::format("there is no file {}; names are relative to the manifest", path));
  }

  std::string device_of(const JsonValue& value) const {
    std::string device = text(value, "a device");
    at(value, [&] { return DeviceSelector(device); });
    return device;
  }

  int threads_of(const JsonValue& value) const {
    const int64_t count = value.as_integer().value_or(0);
    if (count >= 1 && count <= kMostThreads) return static_cast<int>(count);
    source_.fail(value.offset,
                 fmt::format("'threads' takes whole numbers from 1 to {}", kMostThreads));
  }

  std::vector<Sweep> sweeps_of(const JsonValue& sizes) const {
    if (sizes.kind != JsonValue::Kind::object) {
      source_.fail(sizes.offset, R"('sizes' takes an object such as {"M": [1, 8], "N": 64})");
    }
    std::vector<Sweep> sweeps;
    for (const JsonValue& size : sizes.items) {
      std::vector<int64_t>& values = sweeps.emplace_back(Sweep{size.key}).values;
      for (const JsonValue& item : list(size)) {
        const std::optional<int64_t> value = item.as_integer();
        if (!value) {
          source_.fail(item.offset,
                       fmt::format("size '{}' takes whole numbers, such as [1, 8]", size.key));
        }
        if (std::ranges::find(values, *value) == values.end()) values.push_back(*value);
      }
    }
    return sweeps;
  }

  SourceText source_;
  fs::path folder_;
  const TargetOptions& defaults_;
  std::vector<ManifestGroup> groups_;
};

// A pipe is left unread, as it cannot be read twice.
bool is_manifest_file(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  const SourceText source(read_input(path), path);
  return holds_json(path, source) && is_manifest(source);
}

}  // namespace

std::vector<ManifestGroup> load_manifest(const std::string& path, const TargetOptions& defaults) {
  if (has_suffix(path, ".kern")) {
    throw InputError(
        fmt::format("{} is a kernel file, which `kerntune tune` takes; a manifest looks like {}",
                    path, kExample));
  }
  return ManifestReader(path, defaults).read();
}

std::vector<ManifestGroup> load_groups(const KernelOptions& kernels, const TargetOptions& target) {
  if (kernels.files.size() != 1 || !is_manifest_file(kernels.files[0])) {
    const Workload workload = load_workload(kernels);
    return {{target_for(workload, target), "", workload}};
  }
  if (!kernels.names.empty() || !kernels.sweeps.empty()) {
    throw InputError("--kernel and --set are for kernel files; a manifest names its own");
  }
  std::vector<ManifestGroup> groups = load_manifest(kernels.files[0], target);
  if (groups.size() == 1) return groups;
  for (ManifestGroup& group : groups) {
    for (std::string& label : group.workload.labels) label += " on " + group.name;
  }
  return groups;
}

}  // namespace kerntune::cli
