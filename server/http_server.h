#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "proto/address.h"
#include "server/server.h"

namespace kerntune {

struct HttpPage {
  std::string body;
  std::string content_type = "text/plain";
  int status = 200;
};

// Makes a page, given the Authorization header. What it throws decides the status of the answer.
using HttpHandler = std::function<HttpPage(std::string_view authorization)>;

// Answers GET requests on a few threads of its own, for as long as it lives.
class HttpServer {
 public:
  // `pages` is by path. It asks for no client certificate, since probes have none. Throws Error if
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
