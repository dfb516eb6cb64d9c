// Checks what tuning needs, and says how to mend what is amiss.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/output/results.h"
#include "db/location.h"
#include "db/store.h"
#include "proto/messages.h"
#include "server/cache/device_selector.h"
#include "tuner/base/figures.h"
#include "worker/device/c_compiler.h"
#include "worker/device/soundness.h"

namespace kerntune::cli {
namespace {

struct DoctorOptions {
  StoreOptions store;
  std::string device;
  bool json = false;
};

// Something that is `absent` is not needed for what the options ask.
enum class Health : uint8_t { ok, absent, warning, failed };

constexpr std::array kHealthNames{"ok", "absent", "warning", "failed"};

struct Finding {
  std::string check;
  Health health = Health::ok;
  std::string detail;
  std::string remedy{};
};

using Findings = std::vector<Finding>;

// For a kind that has no usable device.
std::string remedy_for(DeviceKind kind) {
  switch (kind) {
    case DeviceKind::cpu:
      return fmt::format("{} Keep kerntune-runner beside kerntune.", kCompilerAdvice);
    case DeviceKind::cuda:
      return "Install NVIDIA's driver, so that nvidia-smi lists the GPU, and the CUDA Toolkit for "
             "its NVRTC. Check CUDA_VISIBLE_DEVICES.";
    case DeviceKind::opencl:
      return "Install the loader (apt install ocl-icd-libopencl1) and the GPU maker's OpenCL "
             "driver, so that clinfo lists the device.";
  }
  return "";
}

// A compiler's errors end with their own remedy.
Finding trouble(std::string check, Health health, const std::string& detail, std::string remedy) {
  const size_t advice = detail.find(kCompilerAdvice);
  if (advice == std::string::npos) return {std::move(check), health, detail, std::move(remedy)};
  return {std::move(check), health,
          detail.substr(0, detail.find_last_not_of(" \n", advice - 1) + 1), detail.substr(advice)};
}

// For a device that was found, so that its driver or compiler is installed.
std::string remedy_for(const Target& target, Outcome outcome) {
  if (outcome == Outcome::compile_error) {
    return fmt::format("Try another version of the compiler than {}.", target.compiler);
  }
  if (outcome != Outcome::crash && outcome != Outcome::timeout) {
    return fmt::format(
        "The device runs code, but with a wrong result. Suspect the hardware or the compiler, {}, "
        "and do not tune here. If other machines fail alike, report it as a fault of kerntune.",
        target.compiler);
  }
  return target.is_gpu() ? "The driver works. See that no other program holds the device or its "
                           "memory, and look for the driver's errors in dmesg."
                         : "See that `ulimit -a` and OMP_STACKSIZE leave room for a thread on each "
                           "core. Keep kerntune-runner beside kerntune.";
}

// Nothing is timed, so it does not wait for a device that is busy tuning.
Finding try_device(const LocalDevice& device) {
  const Target& target = device.target;
  try {
    const SoundnessTest test(target);
    const Measurement result =
        open_backend(device)
            ->measure(test.kernel, target, {&test.program, 1}, {.check_only = true})
            .at(0)
            .value();
    if (result.ok()) {
      return {device.name, Health::ok, describe(target) + "; a test kernel ran correctly"};
    }
    return {
        device.name, Health::failed,
        fmt::format("a test kernel failed with {}: {}", name_of(result.outcome), result.message),
        remedy_for(target, result.outcome)};
  } catch (const Error& error) {
    return trouble(device.name, Health::failed, error.what(), remedy_for(target, Outcome::crash));
  }
}

// As opposed to a device that is there but unusable.
bool tells_of_absence(const std::string& note) {
  constexpr std::array kAbsences{": no driver", ": no device", ": no OpenCL library"};
  return std::ranges::any_of(kAbsences,
                             [&](const char* words) { return note.find(words) == note.find(':'); });
}

Findings check_kind(DeviceKind kind, const DeviceSelector& selector) {
  const DeviceSurvey survey = survey_devices(kind);
  const std::string name(name_of(kind));
  Findings findings;
  for (const LocalDevice& device : survey.devices) {
    if (selector.matches(device.target, device.index)) findings.push_back(try_device(device));
  }
  if (findings.empty() && !survey.devices.empty()) {
    return {{name, Health::failed, "no device here matches --device",
             "See `kerntune devices` for those that there are."}};
  }
  const bool is_needed = selector.kind() || kind == DeviceKind::cpu;
  for (const std::string& note : survey.notes) {
    Health health = Health::warning;
    if (survey.devices.empty()) {
      health = is_needed                ? Health::failed
               : tells_of_absence(note) ? Health::absent
                                        : Health::warning;
    }
    findings.push_back(trouble(name, health, note.substr(note.find(' ') + 1), remedy_for(kind)));
  }
  return findings;
}

Findings check_devices(const DoctorOptions& options) {
  const DeviceSelector selector(options.device);
  Findings findings;
  for (const DeviceKind kind : {DeviceKind::cpu, DeviceKind::cuda, DeviceKind::opencl}) {
    if (selector.kind().value_or(kind) != kind) continue;
    for (Finding& finding : check_kind(kind, selector)) {
      // A daemon's client can do without a device of its own.
      if (finding.health == Health::failed && !options.store.server.empty() && !selector.kind()) {
        finding.health = Health::warning;
      }
      findings.push_back(std::move(finding));
    }
  }
  return findings;
}

Finding check_database(const DoctorOptions& options) {
  try {
    const std::string path = database_path(options.store);
    Store store(path, Access::read_only);
    kerntune::Connection& connection = store.connection();
    check_pages(connection, /*thorough=*/true);
    if (const std::vector<std::string> names = store.damaged_winners(); !names.empty()) {
      return {"database", Health::failed,
              fmt::format("{} holds {}: {}", path, counted(std::ssize(names), "damaged result"),
                          listed(names)),
              "Nothing damaged is served. Tune those kernels again, and have the disk checked."};
    }
    if (const std::string why = why_not_writable(path); !why.empty()) {
      return {"database", Health::failed, fmt::format("{} is not writable: {}", path, why),
              "Tuning must write it and its folder. Change their owner or mode, or name another "
              "with --db."};
    }
    if (const std::string warning = network_warning(path); !warning.empty()) {
      return {"database", Health::warning, warning,
              "Keep it on a local disk, and share it through `kerntune serve`."};
    }
    if (!std::filesystem::exists(path)) {
      return {"database", Health::ok, path + " does not exist yet; tuning will create it"};
    }
    return {"database", Health::ok,
            fmt::format("{} is sound, and holds {}", path,
                        counted(connection.integer("SELECT count(*) FROM winners"), "result"))};
  } catch (const Error& error) {
    return {"database", Health::failed, error.what(),
            "Name another file with --db or KERNTUNE_DB. If it is damaged, put back a copy from "
            "`kerntune db backup`, or move it away to start afresh."};
  }
}

Findings check_workers(const DoctorOptions& options, const FarmStatus& status) {
  const DeviceSelector selector(options.device);
  Findings findings;
  int64_t ready = 0;
  for (const WorkerStatus& worker : status.workers()) {
    const Device device = from_message(worker.device());
    if (!selector.matches(device.target, device.index)) continue;
    if (worker.state() != WorkerStatus::STATE_SET_ASIDE) {
      ++ready;
      continue;
    }
    findings.push_back({"workers", Health::warning,
                        fmt::format("{} is set aside: {}", device.worker, worker.last_error()),
                        "Run `kerntune doctor` on its machine."});
  }
  if (ready > 0) {
    findings.push_back({"workers", Health::ok, counted(ready, "worker") + " can take jobs"});
  } else {
    findings.push_back(
        {"workers", Health::warning, "none can take a job, so only look-ups work",
         fmt::format("Start one with `kerntune worker --server {}`.", options.store.server)});
  }
  return findings;
}

Finding check_daemons_database(const DoctorOptions& options, const Client& client) {
  try {
    client.list_devices();
    return {"server", Health::ok, options.store.server + " answers"};
  } catch (const Error& error) {
    return {"server", Health::failed, error.what(),
            "Run `kerntune doctor --db FILE` on its machine."};
  }
}

Findings check_server(const DoctorOptions& options) {
  try {
    const std::unique_ptr<Client> client = connect_to_daemon(options.store);
    Findings findings = check_workers(options, client->status());
    findings.insert(findings.begin(), check_daemons_database(options, *client));
    return findings;
  } catch (const InputError& error) {
    return {{"server", Health::failed, error.what(),
             "Correct the token or the TLS file that is named."}};
  } catch (const RoleError&) {
    return {{"server", Health::ok,
             options.store.server + " answers, and knows the token as a worker's"}};
  } catch (const AccessError& error) {
    return {{"server", Health::failed, error.what(),
             "Make a token in the daemon's database, with `kerntune token create NAME --role ROLE "
             "--db FILE` on its machine, and give it with --token-file or KERNTUNE_TOKEN."}};
  } catch (const Error& error) {
    return {{"server", Health::failed, error.what(),
             "The address must be that of `kerntune serve --listen`, not --http. With TLS, give "
             "--tls-ca FILE or --tls, and a host that is in the certificate's subjectAltName."}};
  }
}

std::string indented(std::string text) {
  for (size_t at = 0; (at = text.find('\n', at)) != std::string::npos;) text.insert(++at, 20, ' ');
  return text;
}

std::string shown(const Finding& finding, bool json) {
  const char* health = kHealthNames[static_cast<size_t>(finding.health)];
  if (json) {
    return json_line({{"check", finding.check},
                      {"status", health},
                      {"detail", finding.detail},
                      {"remedy", or_null(finding.remedy)}});
  }
  const std::string remedy = finding.remedy.empty() ? "" : "\n-> " + finding.remedy;
  return fmt::format("{:<9}{:<11}{}\n", health, finding.check, indented(finding.detail + remedy));
}

int run_doctor(const DoctorOptions& options) {
  int status = kExitDone;
  const auto print = [&](const Findings& findings) {
    for (const Finding& finding : findings) {
      std::cout << shown(finding, options.json) << std::flush;
      if (finding.health == Health::failed) status = kExitFailed;
    }
  };
  print(check_devices(options));
  print(options.store.server.empty() ? Findings{check_database(options)} : check_server(options));
  return status;
}

}  // namespace

void add_doctor(Command root) {
  const auto options = std::make_shared<DoctorOptions>();
  root.add("doctor", "Check compilers, drivers, and the database or the daemon", run_doctor,
           options)
      .with(store_options, options->store)
      .with(device_option, options->device)
      .json(options->json)
      .examples({"--device cuda", "--server tuner:7373 --tls-ca ca.pem --token-file ci.token"});
}

}  // namespace kerntune::cli
