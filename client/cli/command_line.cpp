#include "client/cli/command_line.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <limits>

#include "client/cli/commands.h"
#include "client/cli/device_options.h"
#include "server/device_selector.h"
#include "tuner/base/error.h"
#include "tuner/base/version.h"
#include "tuner/search/kernel_search.h"

namespace kerntune::cli {
namespace {

constexpr int64_t kMostThreads = 1024;
constexpr int64_t kMostTrials = 1'000'000'000;
constexpr const char* kDefaultAddress = "127.0.0.1:7373";

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void check_address(std::string_view source, std::string_view address) {
  if (address.starts_with("unix:") || address.starts_with("unix-abstract:")) return;
  const size_t colon = address.rfind(':');
  if (colon == std::string_view::npos || colon == 0 ||
      address.find('/') != std::string_view::npos) {
    throw InputError(fmt::format("{} takes HOST:PORT or unix:PATH, not '{}'", source, address));
  }
  parse_integer(fmt::format("the port of {}", source), address.substr(colon + 1), 1, 65535);
}

// Declares one command and its options. Values are read by values.h, for its error messages.
class Command {
 public:
  Command(CLI::App& app, Invocation& invocation, const std::string& name,
          const std::string& summary, int (*run)(const Options&))
      : command_(*app.add_subcommand(name, summary)), options_(invocation.options) {
    command_.callback([&invocation, run] { invocation.run = run; });
  }

  Command& examples(const std::vector<std::string>& arguments) {
    std::string text = "Examples:";
    for (const std::string& line : arguments) {
      text += fmt::format("\n  kerntune {} {}", command_.get_name(), line);
    }
    command_.footer(text);
    return *this;
  }

  // An empty value is refused: it is nearly always a shell variable that was not set.
  Command& value(const std::string& name, const std::string& type, const std::string& help,
                 const std::function<void(Options&, const std::string&)>& read) {
    const auto on_value = [name, read, &options = options_](const std::string& text) {
      if (text.empty()) throw InputError(fmt::format("the value of {} is empty", name));
      read(options, text);
    };
    last_ = command_.add_option_function<std::string>(name, on_value, help)->type_name(type);
    return *this;
  }

  Command& text(const std::string& name, const std::string& type, const std::string& help,
                std::string Options::*field) {
    return value(name, type, help,
                 [field](Options& options, const std::string& text) { options.*field = text; });
  }

  Command& duration(const std::string& name, const std::string& help,
                    std::chrono::milliseconds Options::*field) {
    return value(name, "TIME", help, [name, field](Options& options, const std::string& text) {
      options.*field = parse_duration(name, text);
    });
  }

  Command& flag(const std::string& name, const std::string& help, bool Options::*field) {
    last_ = command_.add_flag(name, options_.*field, help);
    return *this;
  }

  // These two qualify the option that was declared last.
  Command& required() {
    last_->required();
    return *this;
  }
  Command& excludes(const std::string& name) {
    last_->excludes(name);
    return *this;
  }

  Command& kernels() {
    command_.add_option("FILE", options_.files, "Kernel files, .kern or .json")
        ->type_name("")
        ->required();
    command_.add_option("--kernel", options_.kernels, "Take only this kernel; repeatable")
        ->type_name("NAME")
        ->delimiter(',')
        ->allow_extra_args(false);
    const auto on_settings = [&options = options_](const std::vector<std::string>& settings) {
      options.sweeps = parse_sweeps(settings);
    };
    command_
        .add_option_function<std::vector<std::string>>("--set", on_settings,
                                                       "Set or sweep a size; repeatable")
        ->type_name("N=1,8")
        ->allow_extra_args(false);
    return *this;
  }

  Command& server() {
    return value("--server", "ADDR", "Use this daemon (default: $KERNTUNE_SERVER)",
                 [](Options& options, const std::string& address) {
                   check_address("--server", address);
                   options.server = address;
                 });
  }

  Command& db() {
    return text("--db", "PATH", "The database (default: $KERNTUNE_DB, or in ~/.cache/kerntune)",
                &Options::db);
  }

  Command& device() {
    return value("--device", "DEVICE",
                 "cpu, cuda or opencl, or narrower: cuda:0, cuda:sm_90, cuda:H100 (default: the "
                 "best on offer)",
                 [](Options& options, const std::string& device) {
                   const DeviceSelector checked(device);
                   options.device = device;
                 });
  }

  // Where results are kept, and for which target.
  Command& results() {
    server().db().excludes("--server").device();
    value("--threads", "N", "CPU threads that a kernel may use (default: all cores)",
          [](Options& options, const std::string& count) {
            options.threads = parse_integer("--threads", count, 1, kMostThreads);
          });
    value("--cache", "warm|cold", "With cold, a GPU's default, caches are flushed before each run",
          [](Options& options, const std::string& mode) {
            if (mode != "warm" && mode != "cold") {
              throw InputError(fmt::format("--cache takes warm or cold, not '{}'", mode));
            }
            options.cache = mode == "warm" ? CacheMode::warm : CacheMode::cold;
          });
    return flag("--tf32", "Let CUDA tensor cores round f32 factors to TF32", &Options::tf32);
  }

  Command& space() {
    return value("--space", "FILE",
                 fmt::format("JSON from knob to allowed values, or a built-in space: {}",
                             fmt::join(space_names(), ", ")),
                 [](Options& options, const std::string& space) {
                   const std::vector<std::string_view> names = space_names();
                   const bool built_in = std::ranges::find(names, space) != names.end();
                   (built_in ? options.named_space : options.space_file) = space;
                 });
  }

  Command& schedule() {
    return text("--schedule", "TEXT", "Use exactly this schedule, as printed earlier",
                &Options::schedule);
  }

  Command& json() { return flag("--json", "Print one JSON object a line", &Options::json); }

 private:
  CLI::App& command_;
  Options& options_;
  CLI::Option* last_ = nullptr;
};

void read_strategy(Options& options, const std::string& name) {
  const std::vector<std::string_view> names = strategy_names();
  if (std::ranges::find(names, name) == names.end()) {
    throw InputError(
        fmt::format("--strategy takes one of {}, not '{}'", fmt::join(names, ", "), name));
  }
  options.strategy = name;
}

void declare_tune(CLI::App& app, Invocation& invocation) {
  Command(app, invocation, "tune", "Search, store and print the best schedule of each kernel",
          run_tune)
      .kernels()
      .results()
      .duration("--time", "Limit for the whole command, such as 30s (default: 10s a kernel)",
                &Options::time)
      .value("--trials", "N", "The most candidates to measure for each kernel",
             [](Options& options, const std::string& count) {
               options.trials = parse_integer("--trials", count, 1, kMostTrials);
             })
      .duration("--trial-timeout", "The most that one candidate may take", &Options::trial_timeout)
      .value("--strategy", "NAME",
             fmt::format("{} (default: the first)", fmt::join(strategy_names(), ", ")),
             read_strategy)
      .value("--seed", "N", "Seeds the search (default: 0)",
             [](Options& options, const std::string& seed) {
               options.seed = parse_integer("--seed", seed, 0, std::numeric_limits<int64_t>::max());
             })
      .space()
      .schedule()
      .excludes("--space")
      .flag("--retune", "Measure afresh, whatever is stored", &Options::retune)
      .json()
      .examples({"gemm.kern --time 30s", "model.kern --kernel conv1 --set N=1,8 --trials 100",
                 "gemm.kern --device cuda:0 --space kopt"});
}

void declare_readers(CLI::App& app, Invocation& invocation) {
  Command(app, invocation, "lookup", "Print stored results, measuring nothing", run_lookup)
      .kernels()
      .results()
      .json()
      .examples({"gemm.kern", "model.kern --server tuner:7373 --threads 8 --json"});

  Command(app, invocation, "emit", "Write a kernel's best schedule as C, CUDA, OpenCL or a library",
          run_emit)
      .kernels()
      .text("-o,--output", "OUT", "A .c, .so, .cu or .cl file, or - for standard output",
            &Options::output)
      .required()
      .text("--symbol", "NAME", "Name the exported function (default: the kernel's name)",
            &Options::symbol)
      .schedule()
      .flag("--heuristic", "Use the schedule that needs no search", &Options::heuristic)
      .excludes("--schedule")
      .results()
      .examples({"gemm.kern -o gemm.so", "gemm.kern -o gemm.cl",
                 "gemm.kern --heuristic --device cuda:sm_90 -o gemm.cu"});

  Command(app, invocation, "explain", "Show a kernel's AST, knobs, schedule, loops and trials",
          run_explain)
      .kernels()
      .results()
      .space()
      .schedule()
      .flag("--json", "Print only the AST, as a .json kernel", &Options::json)
      .examples({"gemm.kern", "gemm.kern --device cuda:sm_90 --space kopt",
                 "gemm.kern --json > gemm.json"});
}

void declare_farm(CLI::App& app, Invocation& invocation) {
  invocation.options.listen = kDefaultAddress;
  Command(app, invocation, "serve", "Run the daemon", run_serve)
      .text("--listen", "ADDR",
            fmt::format("HOST:PORT or unix:PATH; port 0 is any (default: {})", kDefaultAddress),
            &Options::listen)
      .db()
      .flag("--insecure", "Allow an address that other machines reach, unauthenticated",
            &Options::insecure)
      .examples({fmt::format("--listen {} --db tuning.db", kDefaultAddress)});

  Command(app, invocation, "worker", "Measure candidates for a daemon, on each matching device",
          run_worker)
      .server()
      .device()
      .examples({fmt::format("--server {} --device cpu", kDefaultAddress),
                 fmt::format("--server {} --device cuda", kDefaultAddress)});

  Command(app, invocation, "devices", "List this machine's devices, or a daemon's", run_devices)
      .server()
      .json()
      .examples({"--json", fmt::format("--server {}", kDefaultAddress)});
}

// A flag beats either variable, and KERNTUNE_SERVER beats KERNTUNE_DB.
void read_environment(const CLI::App& command, Options& options) {
  if (!options.server.empty() || !options.db.empty()) return;
  if (command.get_option_no_throw("--server") != nullptr) {
    options.server = environment("KERNTUNE_SERVER");
  }
  if (options.server.empty()) {
    options.db = environment("KERNTUNE_DB");
  } else {
    check_address("KERNTUNE_SERVER", options.server);
  }
}

Invocation printing(const std::string& text) {
  return {.run = [text](const Options&) {
    std::cout << text;
    return kExitDone;
  }};
}

}  // namespace

Invocation parse_command_line(std::vector<std::string> arguments) {
  Invocation invocation;
  CLI::App app("Finds the fastest schedule of a kernel, and remembers it.", "kerntune");
  app.set_version_flag("--version", std::string(version()), "Print the version and exit");
  app.require_subcommand(1);
  app.footer(
      "Examples:\n  kerntune tune gemm.kern --time 30s\n  kerntune emit gemm.kern -o gemm.c\n"
      "  kerntune tune --help");
  declare_tune(app, invocation);
  declare_readers(app, invocation);
  declare_farm(app, invocation);

  if (arguments.empty()) throw InputError("give a command\n\n" + app.help());
  const std::string first = arguments.front();
  std::ranges::reverse(arguments);  // As CLI11 takes them.
  try {
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return printing(app.help());
  } catch (const CLI::CallForVersion&) {
    return printing(fmt::format("kerntune {}\n", version()));
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty()) {
      throw InputError(fmt::format("'{}' is not a command; see `kerntune --help`", first));
    }
    throw InputError(fmt::format("{}; see `kerntune {} --help`", error.what(),
                                 app.get_subcommands().front()->get_name()));
  }
  read_environment(*app.get_subcommands().front(), invocation.options);
  settle_device(invocation.options);
  return invocation;
}

}  // namespace kerntune::cli
