#include "server/page/http_server.h"

#include <httplib.h>

#include <future>

#include "server/rpc/rpc_call.h"
#include "tuner/base/error.h"

namespace kerntune {
namespace {

using namespace std::chrono_literals;

// A browser opens up to six connections, which must leave room for a probe.
constexpr size_t kThreads = 8;

HttpRequest request_of(const httplib::Request& request) {
  return {.authorization = request.get_header_value("Authorization"),
          .host = request.get_header_value("Host"),
          .parameters = {request.params.begin(), request.params.end()},
          .has_client_certificate = request.ssl != nullptr &&
                                    SSL_get0_peer_certificate(request.ssl) != nullptr &&
                                    SSL_get_verify_result(request.ssl) == X509_V_OK};
}

void answer(const HttpHandler& handler, const httplib::Request& request,
            httplib::Response& response) {
  HttpPage page;
  try {
    page = handler(request_of(request));
  } catch (...) {
    page = failure_page(std::current_exception());
  }
  response.status = page.status;
  if (page.status == 401) response.set_header("WWW-Authenticate", page.challenge);
  response.set_header("Cache-Control", "no-store");
  response.set_header("X-Content-Type-Options", "nosniff");
  // Without a length, httplib would compress it with Brotli, which takes seconds for a large page.
  const size_t length = page.body.size();
  response.set_content_provider(
      length, page.content_type,
      [body = std::move(page.body)](size_t offset, size_t count, httplib::DataSink& sink) {
        return offset < body.size() &&
               sink.write(body.data() + offset, std::min(count, body.size() - offset));
      });
}

std::unique_ptr<httplib::Server> make_tls_server(const ServerTls& tls) {
  auto server = std::make_unique<httplib::SSLServer>(tls.cert_file.c_str(), tls.key_file.c_str());
  SSL_CTX* context = server->ssl_context();
  if (context == nullptr || tls.client_ca_file.empty()) return server;
  SSL_CTX_load_verify_locations(context, tls.client_ca_file.c_str(), nullptr);
  SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(tls.client_ca_file.c_str()));
  // The handshake goes on whatever the verdict, and each handler decides.
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, [](int, X509_STORE_CTX*) { return 1; });
  // OpenSSL resumes no session with a verified client unless this is set.
  constexpr unsigned char kSessionContext = 1;
  SSL_CTX_set_session_id_context(context, &kSessionContext, 1);
  return server;
}

std::unique_ptr<httplib::Server> make_server(const ServerTls& tls) {
  std::unique_ptr<httplib::Server> server =
      tls.enabled() ? make_tls_server(tls) : std::make_unique<httplib::Server>();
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

HttpPage failure_page(const std::exception_ptr& error) {
  const RpcStatus failure = status_of(error);
  HttpPage page{.body = failure.message + "\n", .status = 500};
  if (failure.code == RpcCode::invalid_argument) page.status = 400;
  if (failure.code == RpcCode::unauthenticated) page.status = 401;
  if (failure.code == RpcCode::permission_denied) page.status = 403;
  if (failure.code == RpcCode::unavailable) page.status = 503;
  return page;
}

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
