// Puts the daemon's parts together, and starts and stops them in order.
#include "server/server.h"

#include <fmt/format.h>

#include <condition_variable>
#include <thread>

#include "db/location.h"
#include "server/page/http_server.h"
#include "server/page/status_site.h"
#include "server/rpc/farm_services.h"
#include "server/rpc/listen_address.h"
#include "server/rpc/router.h"
#include "server/rpc/rpc_server.h"
#include "server/rpc/standard_services.h"

namespace kerntune {
namespace {

using namespace std::chrono_literals;

// How long the ends of streams get to reach their callers.
constexpr auto kShutdownGrace = 500ms;
constexpr auto kRevocationCheckPeriod = 500ms;

bool may_be_public(const ServerOptions& options) {
  return options.insecure || (options.tls.enabled() && options.require_tokens);
}

RpcSettings rpc_settings(const ServerOptions& options, const ListenAddress& listen) {
  if (options.max_request_bytes < 1 || options.max_request_bytes > kMaxMessageBytes) {
    throw InputError(fmt::format("the limit on a request must be from 1 byte to {} MiB",
                                 kMaxMessageBytes >> 20));
  }
  RpcSettings settings{.address = listen.text(),
                       .max_request_bytes = static_cast<int>(options.max_request_bytes)};
  const ServerTls& tls = options.tls;
  if (tls.enabled()) settings.keys = read_key_pair(tls.cert_file, tls.key_file);
  if (!tls.client_ca_file.empty())
    settings.client_authorities = read_certificates(tls.client_ca_file);
  return settings;
}

std::optional<HostAndPort> http_address_of(const ServerOptions& options) {
  if (options.http.empty()) return std::nullopt;
  return free_tcp_address(options.http, may_be_public(options));
}

Gatekeeper gatekeeper_of(const ServerOptions& options) {
  if (!options.require_tokens) return {};
  return {options.db_path, options.read_only ? Access::read_only : Access::read_write};
}

}  // namespace

// The options are checked before the database is opened.
struct Server::State {
  explicit State(const ServerOptions& given) : options(given) {}

  Routes routes() {
    Routes all = farm.routes();
    all.merge(health.routes());
    all.merge(reflection_routes());
    return all;
  }

  std::map<std::string, HttpHandler> pages() {
    const auto alive = [](const HttpRequest&) { return HttpPage{"ok\n"}; };
    const auto ready = [this](const HttpRequest&) {
      if (!health.is_serving()) throw UnavailableError("draining");
      return HttpPage{"ok\n"};
    };
    const auto figures = [this](const HttpRequest& request) {
      gatekeeper.admit(request.authorization, TokenRole::read);
      return HttpPage{metrics.text(daemon.status(), daemon.counters(), rpc.open_calls().size()),
                      Metrics::kContentType};
    };
    const PageGuards guards{
        .client_certificate = !options.tls.client_ca_file.empty(),
        .loopback_name = !options.require_tokens && !options.tls.enabled() && !options.insecure};
    std::map<std::string, HttpHandler> all = status_site(daemon, gatekeeper, guards);
    all.insert({{"/healthz", alive}, {"/readyz", ready}, {"/metrics", figures}});
    return all;
  }

  void end_revoked_calls(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!never.wait_for(lock, stop, kRevocationCheckPeriod,
                           [&] { return stop.stop_requested(); })) {
      for (const CallPtr& call : rpc.open_calls()) router.check_again(*call);
    }
  }

  const ServerOptions options;
  const ListenAddress listen{options.listen, may_be_public(options)};
  const std::optional<HostAndPort> http_address = http_address_of(options);
  const RpcSettings settings = rpc_settings(options, listen);

  Daemon daemon{options.db_path, options.read_only, options.policy, options.log};
  Gatekeeper gatekeeper = gatekeeper_of(options);
  Metrics metrics;
  HealthService health;
  DataFolder data{options.db_path + "-data", options.read_only ? 0 : options.max_data_bytes};
  FarmServices farm{daemon, data, options.allow_source && !options.require_tokens};
  Router router{routes(), gatekeeper, metrics, options.log};
  RpcServer rpc{settings};
  const std::string address = listen.with_port(rpc.port());
  std::optional<HttpServer> http;
  std::jthread revoking;
};

Server::Server(const ServerOptions& options) : state_(std::make_unique<State>(options)) {
  if (std::string warning = network_warning(options.db_path);
      !warning.empty() && !options.read_only) {
    options.log({.event = "network_database", .message = std::move(warning), .is_warning = true});
  }
  if (state_->http_address)
    state_->http.emplace(*state_->http_address, options.tls, state_->pages());
  if (options.require_tokens) {
    if (!state_->gatekeeper.has_valid_tokens()) {
      options.log({.event = "no_tokens",
                   .message = "there is no token yet, so every call will be refused; make one with "
                              "`kerntune token create` and the same --db",
                   .is_warning = true});
    }
    state_->revoking = std::jthread(std::bind_front(&State::end_revoked_calls, state_.get()));
  }
  state_->rpc.start(std::bind_front(&Router::serve, &state_->router));
}

Server::~Server() {
  const bool had_streams = state_->daemon.drain(state_->options.drain_seconds,
                                                [this] { state_->health.stop_serving(); });
  // gRPC would spend any grace period waiting for idle clients to hang up.
  state_->rpc.stop(had_streams ? kShutdownGrace : 0ms);
}

const std::string& Server::address() const { return state_->address; }

const std::string& Server::http_address() const {
  static const std::string none;
  return state_->http ? state_->http->address() : none;
}

}  // namespace kerntune
