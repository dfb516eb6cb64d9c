// Who may see the status page.
#include "tests/catch.h"
#include "tests/unit/access/certificates.h"
#include "tests/unit/access/peers.h"

namespace kerntune::testing {
namespace {

struct PageSite : Site {
  PageSite() { options.http = "127.0.0.1:0"; }
};

TEST_CASE_METHOD(PageSite, "every page needs a token that may read") {
  const Server server(options);
  const std::string& http = server.http_address();
  const Credentials reader = as(TokenRole::read);
  const Credentials worker = as(TokenRole::worker);
  const std::map<std::string, int> pages{{"/", 200},
                                         {"/results", 200},
                                         {"/live.js", 200},
                                         {"/kernel?key=0", 404},
                                         {"/results?before=x", 400}};
  for (const auto& [path, status] : pages) {
    CHECK(http_get(http, path).status == 401);
    CHECK(http_get(http, path, worker).status == 403);
    CHECK(http_get(http, path, reader).status == status);
  }
  for (const char* header : {"Basic ", "Basic !!!!", "Basic Og==", "Basic YTpi", "Basic a"}) {
    CHECK(http_get(http, "/", {}, {{"Authorization", header}}).status == 401);
  }
  tokens.revoke("read");
  CHECK(http_get(http, "/", reader).status == 401);
}

TEST_CASE_METHOD(PageSite, "under mutual TLS, a page needs a certificate and a probe does not") {
  const Identity authority(folder, "ca");
  const Identity own(folder, "server", &authority);
  const Identity known(folder, "known", &authority);
  const Identity stranger(folder, "stranger");
  options.require_tokens = false;
  options.tls = {own.cert_file, own.key_file, authority.cert_file};
  const Server server(options);
  const auto status_for = [&](const std::string& path, const Identity* caller) {
    return http_get(server.http_address(), path,
                    {.ca_file = authority.cert_file,
                     .cert_file = caller != nullptr ? caller->cert_file : "",
                     .key_file = caller != nullptr ? caller->key_file : ""})
        .status;
  };
  CHECK(status_for("/", &known) == 200);
  CHECK(status_for("/", &stranger) == 403);
  CHECK(status_for("/", nullptr) == 403);
  CHECK(status_for("/healthz", nullptr) == 200);
  CHECK(status_for("/healthz", &stranger) == 200);
}

TEST_CASE_METHOD(PageSite, "an unprotected page answers only to the names of loopback") {
  options.require_tokens = false;
  options.insecure = GENERATE(false, true);
  const Server server(options);
  const auto status_for = [&](const std::string& host) {
    return http_get(server.http_address(), "/", {}, {{"Host", host}}).status;
  };
  for (const char* host : {"localhost", "localhost:80", "127.0.0.1:9", "[::1]", "[::1]:9"}) {
    CHECK(status_for(host) == 200);
  }
  CHECK(status_for("localhost.example:7374") == (options.insecure ? 200 : 403));
}

}  // namespace
}  // namespace kerntune::testing
