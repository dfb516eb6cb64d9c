#include "client/cli/commands/serve.h"

#include <fmt/format.h>

#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/connection/interrupt.h"
#include "client/cli/output/log.h"

namespace kerntune::cli {
namespace {

struct ServeOptions {
  StoreOptions store;
  ServerOptions daemon;
  LogFormat log_format = LogFormat::text;
};

int run_serve(const ServeOptions& options) {
  catch_interrupts();
  ServerOptions settings = options.daemon;
  settings.db_path = database_path(options.store);
  settings.policy.durable = true;
  settings.log = start_log(options.log_format);
  {
    const Server server(settings);
    settings.log({"serving",
                  fmt::format("serving {} on {}", settings.db_path, server.address()),
                  {{"db", settings.db_path}, {"address", server.address()}}});
    std::string lines = fmt::format("listening on {}\n", server.address());
    if (!server.http_address().empty()) lines += fmt::format("http on {}\n", server.http_address());
    std::cout << lines << std::flush;
    wait_for_interrupt();
    settings.log(
        {"stopping", fmt::format("draining for up to {:g} s; a second signal ends it at once",
                                 settings.drain_seconds)});
  }
  settings.log({"stopped", "stopped"});
  return kExitDone;
}

}  // namespace

void daemon_options(Command& command, ServerOptions& daemon) {
  daemon.listen = kDefaultAddress;
  daemon.drain_seconds = 20;
  command
      .text("--listen", "ADDR",
            fmt::format("HOST:PORT or unix:PATH; port 0 is any (default: {})", daemon.listen),
            daemon.listen)
      .text("--http", "ADDR", "Serve the status page, /metrics and probes on HOST:PORT",
            daemon.http)
      .text("--tls-cert", "FILE", "Use TLS with this certificate", daemon.tls.cert_file)
      .text("--tls-key", "FILE", "Its private key", daemon.tls.key_file)
      .text("--tls-client-ca", "FILE", "Require client certificates from this authority",
            daemon.tls.client_ca_file)
      .flag("--require-tokens", "Refuse calls without a token from `kerntune token create`",
            daemon.require_tokens)
      .flag("--insecure", "Allow an address that other machines reach, without TLS and tokens",
            daemon.insecure)
      .flag("--allow-source", "Without tokens, let anyone send source, which is arbitrary code",
            daemon.allow_source)
      .excludes("--require-tokens");

  const auto seconds = [&](const std::string& name, const std::string& help, double& field) {
    command.duration(name, fmt::format("{} (default: {:g}s)", help, field), field);
  };
  const auto count = [&](const std::string& name, const std::string& help, auto& field) {
    command.integer(name, fmt::format("{} (default: {})", help, field), field);
  };
  FarmPolicy& policy = daemon.policy;
  seconds("--lease", "A worker that is silent this long is lost", policy.lease_seconds);
  seconds("--worker-wait", "How long an attached job waits for a first worker",
          policy.worker_wait_seconds);
  count("--max-losses", "Workers that one candidate may cost", policy.max_losses);
  count("--max-jobs", "Unfinished jobs of one client", policy.max_jobs);
  count("--max-kernels", "Kernels in one client's unfinished jobs", policy.max_kernels);
  command.value("--max-request", "SIZE",
                fmt::format("The largest request (default: {}M)", daemon.max_request_bytes >> 20),
                [&](const std::string& size) {
                  daemon.max_request_bytes =
                      parse_bytes("--max-request", size, 1 << 10, kMaxMessageBytes);
                });
  command.value(
      "--max-data", "SIZE",
      fmt::format("Room for the data files of source (default: {}G)", daemon.max_data_bytes >> 30),
      [&](const std::string& size) {
        daemon.max_data_bytes = parse_bytes("--max-data", size, 1 << 10, int64_t{1} << 50);
      });
  seconds("--drain", "How long SIGTERM waits for running batches", daemon.drain_seconds);
}

void add_serve(Command root) {
  const auto options = std::make_shared<ServeOptions>();
  root.add("serve", "Run the daemon", run_serve, options)
      .with(db_option, options->store)
      .with(daemon_options, options->daemon)
      .with(log_option, options->log_format)
      .examples({fmt::format("--listen {} --db tuning.db", kDefaultAddress),
                 "--listen 0.0.0.0:7373 --tls-cert cert.pem --tls-key key.pem --require-tokens"});
}

}  // namespace kerntune::cli
