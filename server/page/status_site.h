#pragma once

#include <map>
#include <string>

#include "server/farm/daemon.h"
#include "server/page/http_server.h"
#include "server/rpc/authorization.h"

namespace kerntune {

// The status page's handlers, by path. They only read. The arguments must outlive them.
std::map<std::string, HttpHandler> status_site(Daemon& daemon, Gatekeeper& gatekeeper,
                                               const ServerOptions& options);

}  // namespace kerntune
