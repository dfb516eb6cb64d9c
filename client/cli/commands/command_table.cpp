#include "client/cli/commands/command_table.h"

#include <fmt/format.h>

#include "client/cli/arguments/option_groups.h"
#include "client/cli/commands/commands.h"
#include "tuner/base/error.h"

namespace kerntune::cli {
namespace {

constexpr const char* kDefaultAddress = "127.0.0.1:7373";
constexpr double kDefaultDrainSeconds = 20;
constexpr std::chrono::days kGreatestAge{36'500};
constexpr int64_t kMostQueued = 1'000'000'000;
constexpr int64_t kSmallestRequestLimit = 1 << 10;

void declare_tuners(Command root) {
  root.add("tune", "Search, store and print the best schedule of each kernel", run_tune)
      .with(kernel_options)
      .with(result_options)
      .with(search_options)
      .with(space_option)
      .with(schedule_option)
      .excludes("--space")
      .flag("--retune", "Measure afresh, whatever is stored", &Options::retune)
      .flag("--detach", "Submit the job to a daemon, print its id and return", &Options::detach)
      .with(job_options)
      .json()
      .examples({"gemm.kern --time 30s", "model.kern --kernel conv1 --set N=1,8 --trials 100",
                 "gemm.kern --device cuda:0 --space kopt",
                 "model.kern --time 2h --server tuner:7373 --detach"});

  root.add("warm", "Tune whatever is missing from a list of files, sizes and devices", run_warm)
      .operand(
          "MANIFEST",
          R"(JSON such as [{"files": ["a.kern"], "sizes": {"N": [1, 8]}, "devices": ["cpu"]}])")
      .with(result_options)
      .with(search_options)
      .with(job_options)
      .json()
      .examples({"kernels.json --time 5m", "kernels.json --time 20m --server tuner:7373"});

  root.add("verify", "Check and time stored winners again", run_verify)
      .with(kernel_options)
      .with(result_options)
      .value("--max-slowdown", "FACTOR", "Fail if a kernel takes over this times its stored time",
             [](Options& options, const std::string& factor) {
               options.max_slowdown = parse_ratio("--max-slowdown", factor);
             })
      .value("--max-time", "TIME", "Fail if a kernel takes longer than this",
             [](Options& options, const std::string& time) {
               options.max_time_ms = parse_milliseconds("--max-time", time);
             })
      .text("--junit", "FILE", "Also write the verdicts as JUnit XML", &Options::junit)
      .with(job_options)
      .json()
      .examples({"model.kern --max-slowdown 1.15 --junit report.xml", "gemm.kern --max-time 8ms",
                 "manifest.json"});
}

void declare_replay(Command root) {
  root.add("replay", "Run a search strategy against a recorded space", run_replay)
      .operand("FILE", "A Kernel Tuner cache file, plain or gzipped")
      .values(
          "--prior", "FILE", "Start from another device's or size's file; repeatable",
          [](Options& options, const std::vector<std::string>& paths) { options.priors = paths; })
      .value("--trials", "N", "How many configurations to try (default: 100)",
             [](Options& options, const std::string& count) {
               options.trials = parse_integer("--trials", count, 1, kMostQueued);
             })
      .value("--in-flight", "N", "Ask for this many before the first result comes (default: 1)",
             [](Options& options, const std::string& count) {
               options.in_flight = parse_integer("--in-flight", count, 1, kMostQueued);
             })
      .with(strategy_options)
      .json()
      .examples({"gemm_A100.json --trials 200 --strategy beam:4",
                 "gemm_A100.json.gz --prior gemm_H100.json.gz --trials 25 --json"});
}

void declare_readers(Command root) {
  root.add("lookup", "Print stored results, measuring nothing", run_lookup)
      .with(kernel_options)
      .with(result_options)
      .flag("--nearest", "Answer a miss with an unmeasured schedule from a similar kernel",
            &Options::nearest)
      .json()
      .examples({"gemm.kern", "gemm.kern --set M=100 --nearest", "manifest.json",
                 "model.kern --server tuner:7373 --threads 8 --json"});

  root.add("emit", "Write a kernel's best schedule as C, CUDA, OpenCL or a library", run_emit)
      .with(kernel_options)
      .text("-o,--output", "OUT", "A .c, .so, .cu or .cl file, or - for standard output",
            &Options::output)
      .required()
      .text("--symbol", "NAME", "Name the exported function (default: the kernel's name)",
            &Options::symbol)
      .text("--header", "FILE", "Also write a header that declares the exports", &Options::header)
      .text("--flags-file", "FILE", "Also write the flags that were timed, for `cc @FILE`",
            &Options::flags_file)
      .with(schedule_option)
      .flag("--heuristic", "Use the schedule that needs no search", &Options::heuristic)
      .excludes("--schedule")
      .flag("--fallback", "Use that schedule only if no winner is stored", &Options::fallback)
      .with(result_options)
      .examples({"gemm.kern -o gemm.so", "gemm.kern -o gemm.cl",
                 "gemm.kern --heuristic --device cuda:sm_90 -o gemm.cu"});

  root.add("explain", "Show a kernel's AST, knobs, schedule, loops and trials", run_explain)
      .with(kernel_options)
      .with(result_options)
      .with(space_option)
      .with(schedule_option)
      .flag("--json", "Print only the AST, as a .json kernel", &Options::json)
      .examples({"gemm.kern", "gemm.kern --device cuda:sm_90 --space kopt",
                 "gemm.kern --json > gemm.json"});

  root.add("report", "Write stored results and their searches as one HTML file", run_report)
      .with(kernel_options)
      .text("-o,--output", "OUT", "An .html file, or - for standard output", &Options::report)
      .required()
      .with(result_options)
      .examples({"model.kern -o report.html", "manifest.json -o report.html",
                 "model.kern --server tuner:7373 --device cuda -o report.html"});
}

void listening_options(Command& command) {
  const auto tls_file = [](std::string ServerTls::*field) {
    return [field](Options& options, const std::string& path) { options.serve.tls.*field = path; };
  };
  command
      .value("--listen", "ADDR",
             fmt::format("HOST:PORT or unix:PATH; port 0 is any (default: {})", kDefaultAddress),
             [](Options& options, const std::string& address) { options.serve.listen = address; })
      .value("--http", "ADDR", "Serve the status page, /metrics and probes on HOST:PORT",
             [](Options& options, const std::string& address) { options.serve.http = address; })
      .value("--tls-cert", "FILE", "Use TLS with this certificate", tls_file(&ServerTls::cert_file))
      .value("--tls-key", "FILE", "Its private key", tls_file(&ServerTls::key_file))
      .value("--tls-client-ca", "FILE", "Require client certificates from this authority",
             tls_file(&ServerTls::client_ca_file))
      .flag("--require-tokens", "Refuse calls without a token from `kerntune token create`",
            [](Options& options) { options.serve.require_tokens = true; })
      .flag("--insecure", "Allow an address that other machines reach, without TLS and tokens",
            &Options::insecure);
}

void policy_options(Command& command) {
  const auto seconds = [&](const std::string& name, const std::string& help,
                           double FarmPolicy::*field) {
    command.value(name, "TIME", fmt::format("{} (default: {:g}s)", help, FarmPolicy().*field),
                  [name, field](Options& options, const std::string& time) {
                    options.serve.policy.*field = seconds_in(parse_duration(name, time));
                  });
  };
  const auto count = [&](const std::string& name, const std::string& help, auto field) {
    command.value(name, "N", fmt::format("{} (default: {})", help, FarmPolicy().*field),
                  [name, field](Options& options, const std::string& number) {
                    options.serve.policy.*field = parse_integer(name, number, 1, kMostQueued);
                  });
  };
  seconds("--lease", "A worker that is silent this long is lost", &FarmPolicy::lease_seconds);
  seconds("--worker-wait", "How long an attached job waits for a first worker",
          &FarmPolicy::worker_wait_seconds);
  count("--max-losses", "Workers that one candidate may cost", &FarmPolicy::max_losses);
  count("--max-jobs", "Unfinished jobs of one client", &FarmPolicy::max_jobs);
  count("--max-kernels", "Kernels in one client's unfinished jobs", &FarmPolicy::max_kernels);
  command
      .value("--max-request", "SIZE",
             fmt::format("The largest request (default: {}M)",
                         ServerOptions().max_request_bytes >> 20),
             [](Options& options, const std::string& size) {
               options.serve.max_request_bytes =
                   parse_bytes("--max-request", size, kSmallestRequestLimit, kMaxMessageBytes);
             })
      .value("--drain", "TIME",
             fmt::format("How long SIGTERM waits for running batches (default: {:g}s)",
                         kDefaultDrainSeconds),
             [](Options& options, const std::string& time) {
               options.serve.drain_seconds = seconds_in(parse_duration("--drain", time));
             });
}

void declare_farm(Command root) {
  const std::string server = fmt::format("--server {}", kDefaultAddress);
  root.add("serve", "Run the daemon", run_serve)
      .with(db_option)
      .with(listening_options)
      .with(policy_options)
      .with(log_option)
      .examples({fmt::format("--listen {} --db tuning.db", kDefaultAddress),
                 "--listen 0.0.0.0:7373 --tls-cert cert.pem --tls-key key.pem --require-tokens"});

  root.add("worker", "Measure candidates for a daemon, on each matching device", run_worker)
      .with(server_options)
      .with(device_option)
      .text("--name", "NAME", "What `status` calls it (default: the host's name)",
            &Options::worker_name)
      .flag("--insecure", "Take code from another machine's daemon without TLS", &Options::insecure)
      .with(log_option)
      .examples({server + " --device cpu",
                 "--server tuner:7373 --tls-ca ca.pem --token-file worker.token --device cuda"});

  root.add("devices", "List this machine's devices, or a daemon's", run_devices)
      .with(server_options)
      .json()
      .examples({"--json", server});

  root.add("status", "List a daemon's jobs and workers", run_status)
      .with(server_options)
      .json()
      .examples({server});

  root.add("watch", "Follow a daemon's job, and print its results", run_watch)
      .operand("JOB", "The id that `tune --detach` or `status` printed")
      .with(server_options)
      .with(reconnect_option)
      .json()
      .examples({"JOB " + server});

  root.add("cancel", "Stop a daemon's job, keeping what it has found", run_cancel)
      .operand("JOB", "The id that `tune --detach` or `status` printed")
      .with(server_options)
      .examples({"JOB " + server});
}

void declare_tokens(Command root) {
  Command token = root.add("token", "Create, list and revoke a daemon's access tokens");
  token.examples({"create ci --role tune --db tuning.db", "list --db tuning.db"});
  token.add("create", "Make a token, and print it this once", run_token_create)
      .operand("NAME", "Whose it is")
      .text("--role", "read|tune|worker|admin", "What it may do", &Options::role)
      .required()
      .with(db_option)
      .examples({"ci --role tune --db tuning.db > ci.token"});
  token.add("list", "List the tokens' names and roles", run_token_list)
      .with(db_option)
      .json()
      .examples({"--db tuning.db"});
  token.add("revoke", "Refuse a token from now on", run_token_revoke)
      .operand("NAME", "As `token list` shows it")
      .with(db_option)
      .examples({"ci --db tuning.db"});
}

void declare_database(Command root) {
  Command db = root.add("db", "Export, import, back up, prune and unban results");
  db.examples({"export results.jsonl", "import results.jsonl --db tuning.db"});
  db.add("export", "Write the stored results as JSON Lines", run_db_export)
      .text("FILE,-o,--output", "", "Where to (default: -, for standard output)", &Options::operand)
      .with(db_option)
      .flag("--trials", "Include every trial",
            [](Options& options) { options.exported.trials = true; })
      .examples({"results.jsonl --db tuning.db", "--trials | gzip > results.jsonl.gz"});
  db.add("import", "Merge an export into the database: all of it, or nothing", run_db_import)
      .operand("FILE", "From `db export`, or - for standard input")
      .with(db_option)
      .json()
      .examples({"results.jsonl --db tuning.db"});
  db.add("backup", "Copy the whole database, also while it is in use", run_db_backup)
      .text("FILE,-o,--output", "", "The copy", &Options::operand)
      .required()
      .with(db_option)
      .json()
      .examples({"copy.db --db tuning.db"});
  db.add("prune", "Remove the trials and searches that meet every condition given", run_db_prune)
      .with(db_option)
      .value("--older-than", "TIME", "Stored longer ago than this, such as 90d",
             [](Options& options, const std::string& age) {
               // A bare 30 would be seconds, where days are meant.
               if (age.find_first_of("smhdSMHD") == std::string::npos) {
                 throw InputError(fmt::format(
                     "--older-than takes an age with its unit, such as 90d, not '{}'", age));
               }
               options.prune.older_than_seconds =
                   seconds_in(parse_duration("--older-than", age, kGreatestAge));
             })
      .flag("--stale", "From an older kerntune, or no longer believed",
            [](Options& options) { options.prune.stale = true; })
      .value("--device", "DEVICE", "For a matching device, such as cuda:sm_80",
             [](Options& options, const std::string& device) { options.prune.device = device; })
      .flag("--trials-only", "Keep the searches, so that tuned kernels stay cached",
            [](Options& options) { options.prune.trials_only = true; })
      .flag("--winners", "Remove winners too",
            [](Options& options) { options.prune.winners = true; })
      .excludes("--trials-only")
      .flag("--dry-run", "Count, and change nothing",
            [](Options& options) { options.prune.dry_run = true; })
      .json()
      .examples({"--older-than 90d --dry-run", "--device cuda:sm_80 --winners"});
  db.add("unban", "Lift bans on schedules that failed, and restore deposed winners", run_db_unban)
      .with(optional_kernel_options)
      .with(db_option)
      .text("--device", "DEVICE", "Only for a matching device, such as cuda:sm_80",
            &Options::unbanned_device)
      .json()
      .examples({"gemm.kern --set M=64", "--device cpu --db tuning.db"});
}

void declare_helpers(Command root) {
  root.add("doctor", "Check compilers, drivers, and the database or the daemon", run_doctor)
      .with(server_options)
      .with(db_option)
      .excludes("--server")
      .with(device_option)
      .json()
      .examples({"--device cuda", "--server tuner:7373 --tls-ca ca.pem --token-file ci.token"});

  root.add("completion", "Print a script that completes commands in a shell", run_completion)
      .text("SHELL", "bash|fish|zsh", "Whose script", &Options::operand)
      .required()
      .examples({"bash > ~/.local/share/bash-completion/completions/kerntune", "fish | source"});
}

}  // namespace

Options default_options() {
  return {.serve = {.listen = kDefaultAddress, .drain_seconds = kDefaultDrainSeconds}};
}

void declare_commands(Command root) {
  root.examples({"tune gemm.kern --time 30s", "emit gemm.kern -o gemm.c", "tune --help"});
  for (const auto declare : {declare_tuners, declare_readers, declare_replay, declare_farm,
                             declare_tokens, declare_database, declare_helpers}) {
    declare(root);
  }
}

}  // namespace kerntune::cli
