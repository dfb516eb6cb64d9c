// The status page. Views turn plain values into Html, which escapes all text. The site serves them
// over HTTP from a live daemon, and a report puts the same views in one file.
#pragma once

#include <map>
#include <string>

#include "server/farm/daemon.h"
#include "server/page/http_server.h"
#include "server/rpc/authorization.h"

namespace kerntune {

// What the page asks of a visitor, besides any token.
struct PageGuards {
  bool client_certificate = false;
  bool loopback_name = false;
};

// The status page's handlers, by path. They only read. The daemon and the gatekeeper must outlive
// them.
std::map<std::string, HttpHandler> status_site(Daemon& daemon, Gatekeeper& gatekeeper,
                                               PageGuards guards);

}  // namespace kerntune
