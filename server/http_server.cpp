#include "server/http_server.h"

#include <httplib.h>

#include <future>

#include "server/rpc_call.h"

namespace kerntune {
namespace {

using namespace std::chrono_literals;

constexpr size_t kThreads = 4;

HttpPage page_of(const RpcStatus& failure) {
  HttpPage page{.body = failure.message + "\n", .status = 500};
  if (failure.code == RpcCode::unauthenticated) page.status = 401;
  if (failure.code == RpcCode::permission_denied) page.status = 403;
  if (failure.code == RpcCode::unavailable) page.status = 503;
  return page;
}

void answer(const HttpHandler& handler, const httplib::Request& request,
            httplib::Response& response) {
  HttpPage page;
  try {
    page = handler(request.get_header_value("Authorization"));
  } catch (...) {
    page = page_of(status_of(std::current_exception()));
  }
  response.status = page.status;
  if (page.status == 401) response.set_header("WWW-Authenticate", "Bearer");
  response.set_content(page.body, page.content_type);
}

std::unique_ptr<httplib::Server> make_server(const ServerTls& tls) {
  std::unique_ptr<httplib::Server> server =
      tls.enabled()
          ? std::make_unique<httplib::SSLServer>(tls.cert_file.c_str(), tls.key_file.c_str())
          : std::make_unique<httplib::Server>();
  server->new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
  // The default also sets SO_REUSEPORT, which would let a second server share the port.
  server->set_socket_options([](socket_t socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  // A connection holds a thread, so none may linger.
  server->set_keep_alive_max_count(1);
  server->set_keep_alive_timeout(1);
  server->set_read_timeout(2s);
  server->set_write_timeout(2s);
  return server;
}

}  // namespace

struct HttpServer::State {
  std::unique_ptr<httplib::Server> server;
  std::future<bool> listening;
};

HttpServer::HttpServer(HostAndPort address, const ServerTls& tls,
                       const std::map<std::string, HttpHandler>& pages)
    : state_(std::make_unique<State>(State{make_server(tls)})) {
  httplib::Server& server = *state_->server;
  // This comes before the body of a request is read, so none ever is.
  server.set_pre_routing_handler(
      [pages](const httplib::Request& request, httplib::Response& response) {
        const auto found = pages.find(request.path);
        if (found == pages.end()) {
          response.status = 404;
        } else if (request.method != "GET" && request.method != "HEAD") {
          response.status = 405;
        } else {
          answer(found->second, request, response);
        }
        return httplib::Server::HandlerResponse::Handled;
      });

  const std::string wanted = address.text();
  if (address.port == 0) {
    address.port = server.bind_to_any_port(address.host);
  } else if (!server.bind_to_port(address.host, address.port)) {
    address.port = -1;
  }
  if (address.port < 0) throw Error("cannot listen on " + wanted + " for HTTP");
  address_ = address.text();
  state_->listening =
      std::async(std::launch::async, [&server] { return server.listen_after_bind(); });
  // stop() does nothing to a server that has yet to run.
  while (!server.is_running() && state_->listening.wait_for(1ms) != std::future_status::ready)
    continue;
}

HttpServer::~HttpServer() { state_->server->stop(); }

}  // namespace kerntune
