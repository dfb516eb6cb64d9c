#include "client/cli/arguments/options.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <limits>

#include "proto/tuner_types.h"
#include "server/cache/device_selector.h"
#include "tuner/base/error.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune::cli {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void complete_server(StoreOptions& store) {
  if (store.server.empty() && store.db.empty()) {
    store.server = environment("KERNTUNE_SERVER");
    if (!store.server.empty()) check_address("KERNTUNE_SERVER", store.server);
  }
  Credentials& credentials = store.credentials;
  if (!store.server.empty()) {
    credentials.token = environment("KERNTUNE_TOKEN");
    if (credentials.ca_file.empty()) credentials.ca_file = environment("KERNTUNE_TLS_CA");
  } else if (credentials.uses_tls() || !store.token_file.empty()) {
    throw InputError(
        "TLS and tokens are for a daemon; give its address with --server or KERNTUNE_SERVER");
  }
}

void declare_kernels(Command& command, KernelOptions& kernels, bool required) {
  command.values("FILE", "", "Kernel files: .kern, or .json such as T1",
                 [&](const auto& files) { kernels.files = files; });
  if (required) command.required();
  command
      .values("--kernel", "NAME", "Take only this kernel; repeatable",
              [&](const auto& names) { kernels.names = names; })
      .split_at_commas()
      .values("--set", "N=1,8", "Set or sweep a size; repeatable",
              [&](const auto& sizes) { kernels.sweeps = parse_sweeps(sizes); });
}

}  // namespace

void kernel_options(Command& command, KernelOptions& kernels) {
  declare_kernels(command, kernels, /*required=*/true);
}

void optional_kernel_options(Command& command, KernelOptions& kernels) {
  declare_kernels(command, kernels, /*required=*/false);
}

void store_options(Command& command, StoreOptions& store) {
  command.with(server_options, store).with(db_option, store).excludes("--server");
}

void server_options(Command& command, StoreOptions& store) {
  Credentials& credentials = store.credentials;
  command
      .value("--server", "ADDR", "Use this daemon (default: $KERNTUNE_SERVER)",
             [&](const std::string& address) {
               check_address("--server", address);
               store.server = address;
             })
      .flag("--tls", "Use TLS, and trust the system's authorities", credentials.tls)
      .text("--tls-ca", "FILE", "Use TLS, and trust this authority (default: $KERNTUNE_TLS_CA)",
            credentials.ca_file)
      .text("--tls-cert", "FILE", "A client certificate, for a daemon that asks for one",
            credentials.cert_file)
      .text("--tls-key", "FILE", "Its private key", credentials.key_file)
      .text("--token-file", "FILE", "Holds the access token (default: $KERNTUNE_TOKEN holds it)",
            store.token_file)
      .then([&] { complete_server(store); });
}

void db_option(Command& command, StoreOptions& store) {
  command
      .text("--db", "PATH", "The database (default: $KERNTUNE_DB, or in ~/.cache/kerntune)",
            store.db)
      .then([&] {
        if (store.server.empty() && store.db.empty()) store.db = environment("KERNTUNE_DB");
      });
}

void db_file_option(Command& command, StoreOptions& store) {
  command.with(db_option, store).then([&] {
    if (!store.db.empty() || environment("KERNTUNE_SERVER").empty()) return;
    throw InputError(
        "this command works on a file, not through KERNTUNE_SERVER; name it with --db");
  });
}

void reconnect_option(Command& command, StoreOptions& store) {
  command.duration("--reconnect", "How long to wait for a daemon that goes away (default: 30s)",
                   store.reconnect_seconds);
}

void TargetOptions::require(DeviceKind kind, const std::string& option) {
  if (device.empty()) {
    device = name_of(kind);
    chosen_by = option;
  }
  if (DeviceSelector(device).kind() == kind) return;
  throw InputError(fmt::format("{} is for {} {} device, so it cannot go with {}", option,
                               kind == DeviceKind::opencl ? "an" : "a", name_of(kind),
                               chosen_by.empty() ? "--device " + device : chosen_by));
}

void TargetOptions::settle() {
  if (tf32) require(DeviceKind::cuda, "--tf32");
  if (winograd) require(DeviceKind::cpu, "--winograd");
  if (threads == 0) return;
  if (device.empty()) device = name_of(DeviceKind::cpu);
  if (DeviceSelector(device).kind() != DeviceKind::cpu) {
    std::cerr << fmt::format("warning: --threads applies only to a CPU, and is ignored for {}\n",
                             device);
    threads = 0;
  }
}

void target_options(Command& command, TargetOptions& target) {
  command.with(device_option, target.device)
      .integer("--threads", "CPU threads that a kernel may use (default: all cores)",
               target.threads, 1, kMostThreads)
      .value("--cache", "warm|cold",
             "With cold, a GPU's default, caches are flushed before each run", target.cache,
             parse_cache_mode)
      .flag("--tf32", "Let CUDA tensor cores round f32 factors to TF32", target.tf32)
      .flag("--winograd", "Let a CPU use Winograd's algorithm for 3x3 convolutions",
            target.winograd)
      .without_value()
      .then([&] { target.settle(); });
}

void device_option(Command& command, std::string& device) {
  command.value("--device", "DEVICE",
                "cpu, cuda or opencl, or narrower: cuda:0, cuda:sm_90, cuda:H100 (default: the "
                "best on offer)",
                [&](const std::string& text) {
                  const DeviceSelector checked(text);
                  device = text;
                });
}

void search_options(Command& command, TuningOptions& search) {
  command
      .duration("--time", "Limit for the whole command, such as 30s (default: 10s a kernel)",
                search.seconds)
      .integer("--trials", "The most candidates to measure for each kernel", search.trials)
      .with(strategy_options, search);
}

void strategy_options(Command& command, TuningOptions& search) {
  const auto read_strategy = [&](const std::string& name) {
    try {
      check_strategy(name);
    } catch (const InputError& error) {
      throw InputError(fmt::format("--strategy: {}", error.what()));
    }
    search.strategy = name;
  };
  command
      .value("--strategy", "STRATEGY",
             fmt::format("{} (default: the first); beam:4 sets a width",
                         fmt::join(strategy_names(), ", ")),
             read_strategy)
      .integer("--seed", "Seeds the search (default: 0)", search.seed, 0,
               std::numeric_limits<int64_t>::max());
}

void space_option(Command& command, TuningOptions& search) {
  command.value("--space", "FILE",
                fmt::format("JSON from knob to allowed values, or a built-in space: {}",
                            fmt::join(space_names(), ", ")),
                [&](const std::string& space) {
                  const bool built_in = std::ranges::count(space_names(), space) > 0;
                  (built_in ? search.named_space : search.space_file) = space;
                });
}

void schedule_option(Command& command, std::string& schedule) {
  command.text("--schedule", "TEXT", "Use exactly this schedule, as printed earlier", schedule);
}

void job_options(Command& command, JobOptions& job) {
  command
      .duration("--trial-timeout", "The most that one candidate may take",
                job.trial_timeout_seconds)
      .integer(
          "--priority",
          fmt::format("From -{0} to {0}; a daemon serves higher first (default: 0)", kMaxPriority),
          job.priority, -kMaxPriority, kMaxPriority);
}

void log_option(Command& command, LogFormat& format) {
  command.value(
      "--log-format", "text|json", "Of the log on standard error (default: text)",
      [&](const std::string& name) {
        if (name != "text" && name != "json") {
          throw InputError(fmt::format("--log-format takes text or json, not '{}'", name));
        }
        format = name == "json" ? LogFormat::json : LogFormat::text;
      });
}

}  // namespace kerntune::cli
