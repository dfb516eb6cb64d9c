#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "proto/address.h"
#include "server/rpc/server_tls.h"

namespace kerntune {

struct HttpRequest {
  std::string authorization;  // These two are headers.
  std::string host;
  std::map<std::string, std::string> parameters;
  bool has_client_certificate = false;  // One from the server's authority for clients.
};

struct HttpPage {
  std::string body;
  std::string content_type = "text/plain";
  int status = 200;
  std::string challenge = "Bearer";  // With a status of 401, how to give a token.
};

// The error's message, under the status that suits it.
HttpPage failure_page(const std::exception_ptr& error);

// What it throws is answered by failure_page().
using HttpHandler = std::function<HttpPage(const HttpRequest&)>;

// Answers GET requests on a few threads of its own, for as long as it lives.
class HttpServer {
 public:
  // `pages` is by path. A client certificate is optional, since probes have none. Throws Error if
  // the address cannot be bound.
  HttpServer(HostAndPort address, const ServerTls& tls,
             const std::map<std::string, HttpHandler>& pages);
  ~HttpServer();

  // With the port that was bound.
  const std::string& address() const { return address_; }

 private:
  struct State;
  std::unique_ptr<State> state_;
  std::string address_;
};

}  // namespace kerntune
