#include "client/cli/arguments/option_groups.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "server/cache/device_selector.h"
#include "tuner/base/error.h"
#include "tuner/tunable/kernel_search.h"

namespace kerntune::cli {
namespace {

using Texts = std::vector<std::string>;

constexpr int64_t kMostTrials = 1'000'000'000;

Command::Read credential(std::string Credentials::*field) {
  return [field](Options& options, const std::string& path) { options.credentials.*field = path; };
}

void read_strategy(Options& options, const std::string& name) {
  try {
    check_strategy(name);
  } catch (const InputError& error) {
    throw InputError(fmt::format("--strategy: {}", error.what()));
  }
  options.strategy = name;
}

void files_operand(Command& command) {
  command.values("FILE", "", "Kernel files, .kern or .json",
                 [](Options& options, const Texts& files) { options.files = files; });
}

void kernel_choice_options(Command& command) {
  command
      .values("--kernel", "NAME", "Take only this kernel; repeatable",
              [](Options& options, const Texts& names) { options.kernels = names; })
      .split_at_commas()
      .values("--set", "N=1,8", "Set or sweep a size; repeatable",
              [](Options& options, const Texts& sizes) { options.sweeps = parse_sweeps(sizes); });
}

}  // namespace

void kernel_options(Command& command) {
  command.with(files_operand).required().with(kernel_choice_options);
}

void optional_kernel_options(Command& command) {
  command.with(files_operand).with(kernel_choice_options);
}

void server_options(Command& command) {
  command
      .value("--server", "ADDR", "Use this daemon (default: $KERNTUNE_SERVER)",
             [](Options& options, const std::string& address) {
               check_address("--server", address);
               options.server = address;
             })
      .flag("--tls", "Use TLS, and trust the system's authorities",
            [](Options& options) { options.credentials.tls = true; })
      .value("--tls-ca", "FILE", "Use TLS, and trust this authority (default: $KERNTUNE_TLS_CA)",
             credential(&Credentials::ca_file))
      .value("--tls-cert", "FILE", "A client certificate, for a daemon that asks for one",
             credential(&Credentials::cert_file))
      .value("--tls-key", "FILE", "Its private key", credential(&Credentials::key_file))
      .text("--token-file", "FILE", "Holds the access token (default: $KERNTUNE_TOKEN holds it)",
            &Options::token_file);
}

void db_option(Command& command) {
  command.text("--db", "PATH", "The database (default: $KERNTUNE_DB, or in ~/.cache/kerntune)",
               &Options::db);
}

void device_option(Command& command) {
  command.value("--device", "DEVICE",
                "cpu, cuda or opencl, or narrower: cuda:0, cuda:sm_90, cuda:H100 (default: the "
                "best on offer)",
                [](Options& options, const std::string& device) {
                  const DeviceSelector checked(device);
                  options.device = device;
                });
}

void result_options(Command& command) {
  command.with(server_options)
      .with(db_option)
      .excludes("--server")
      .with(device_option)
      .value("--threads", "N", "CPU threads that a kernel may use (default: all cores)",
             [](Options& options, const std::string& count) {
               options.threads = parse_integer("--threads", count, 1, kMostThreads);
             })
      .value("--cache", "warm|cold",
             "With cold, a GPU's default, caches are flushed before each run",
             [](Options& options, const std::string& mode) {
               options.cache = parse_cache_mode("--cache", mode);
             })
      .flag("--tf32", "Let CUDA tensor cores round f32 factors to TF32", &Options::tf32);
}

void reconnect_option(Command& command) {
  command.duration("--reconnect", "How long to wait for a daemon that goes away (default: 30s)",
                   &Options::reconnect);
}

void job_options(Command& command) {
  command
      .duration("--trial-timeout", "The most that one candidate may take", &Options::trial_timeout)
      .value(
          "--priority", "N",
          fmt::format("From -{0} to {0}; a daemon serves higher first (default: 0)", kMaxPriority),
          [](Options& options, const std::string& priority) {
            options.priority = parse_integer("--priority", priority, -kMaxPriority, kMaxPriority);
          })
      .with(reconnect_option);
}

void search_options(Command& command) {
  command
      .duration("--time", "Limit for the whole command, such as 30s (default: 10s a kernel)",
                &Options::time)
      .value("--trials", "N", "The most candidates to measure for each kernel",
             [](Options& options, const std::string& count) {
               options.trials = parse_integer("--trials", count, 1, kMostTrials);
             })
      .with(strategy_options);
}

void strategy_options(Command& command) {
  command
      .value("--strategy", "STRATEGY",
             fmt::format("{} (default: the first); beam:4 sets a width",
                         fmt::join(strategy_names(), ", ")),
             read_strategy)
      .value("--seed", "N", "Seeds the search (default: 0)",
             [](Options& options, const std::string& seed) {
               options.seed = parse_integer("--seed", seed, 0, std::numeric_limits<int64_t>::max());
             });
}

void space_option(Command& command) {
  command.value("--space", "FILE",
                fmt::format("JSON from knob to allowed values, or a built-in space: {}",
                            fmt::join(space_names(), ", ")),
                [](Options& options, const std::string& space) {
                  const std::vector<std::string_view> names = space_names();
                  const bool built_in = std::ranges::find(names, space) != names.end();
                  (built_in ? options.named_space : options.space_file) = space;
                });
}

void schedule_option(Command& command) {
  command.text("--schedule", "TEXT", "Use exactly this schedule, as printed earlier",
               &Options::schedule);
}

void log_option(Command& command) {
  command.value(
      "--log-format", "text|json", "Of the log on standard error (default: text)",
      [](Options& options, const std::string& format) {
        if (format != "text" && format != "json") {
          throw InputError(fmt::format("--log-format takes text or json, not '{}'", format));
        }
        options.log_format = format == "json" ? LogFormat::json : LogFormat::text;
      });
}

}  // namespace kerntune::cli
