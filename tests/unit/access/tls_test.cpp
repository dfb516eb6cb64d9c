#include <thread>

#include "client/client.h"
#include "tests/catch.h"
#include "tests/support/devices.h"
#include "tests/support/worker_environment.h"
#include "tests/unit/access/certificates.h"
#include "tests/unit/access/peers.h"
#include "worker/agent.h"

namespace kerntune::testing {
namespace {

void await_failure(const Agent& agent) {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) agent.check();
}

struct SecureSite : Site {
  SecureSite() { options.tls = {host.cert_file, host.key_file}; }

  WorkerEnvironment environment;
  Identity authority{folder, "authority"};
  Identity host{folder, "host", &authority};
  Identity member{folder, "member", &authority};
  Identity other_authority{folder, "other"};
  Identity outsider{folder, "outsider", &other_authority};
  Credentials credentials{.ca_file = authority.cert_file, .token = as(TokenRole::admin).token};
};

TEST_CASE_METHOD(SecureSite, "a client, a worker and a scraper work over mutual TLS") {
  options.tls.client_ca_file = authority.cert_file;
  options.http = "127.0.0.1:0";
  const Server server(options);
  CHECK(http_get(server.http_address(), "/metrics", credentials).status == 200);
  CHECK(http_get(server.http_address(), "/healthz").status == 0);

  credentials.cert_file = member.cert_file;
  credentials.key_file = member.key_file;
  const Client client(server.address(), {credentials});
  credentials.token = as(TokenRole::worker).token;
  Agent agent({.server = server.address(),
               .device = find_device("cpu"),
               .name = "ada",
               .credentials = credentials});
  agent.start();
  CHECK_NOTHROW(client.tune(request));
  CHECK(client.lookup({request.kernels}).at(0).status == ResultStatus::found);
  CHECK(client.list_devices().at(0).worker == "ada");
  tokens.revoke("worker");
  CHECK_THROWS_WITH(await_failure(agent), has_text("revoked"));
}

TEST_CASE_METHOD(SecureSite, "each mismatch of TLS is named, to a client and to a worker") {
  const Identity misnamed(folder, "misnamed", &authority, "DNS:farm.invalid");
  std::string cause;
  SECTION("a plain client") {
    credentials.ca_file.clear();
    cause = "it speaks TLS";
  }
  SECTION("a plain server") {
    options.tls = {};
    cause = "does not speak TLS";
  }
  SECTION("another authority") {
    credentials.ca_file = other_authority.cert_file;
    cause = "not trusted";
  }
  SECTION("another host's certificate") {
    options.tls = {misnamed.cert_file, misnamed.key_file};
    cause = "is not for 127.0.0.1";
  }
  SECTION("no client certificate") {
    options.tls.client_ca_file = authority.cert_file;
    cause = "asks for a client certificate";
  }
  SECTION("an outsider's client certificate") {
    options.tls.client_ca_file = authority.cert_file;
    credentials.cert_file = outsider.cert_file;
    credentials.key_file = outsider.key_file;
    cause = "does not accept the client certificate";
  }
  const Server server(options);
  CHECK_THROWS_WITH(Client(server.address(), {credentials}).status(), has_text(cause));
  Agent agent(
      {.server = server.address(), .device = find_device("cpu"), .credentials = credentials});
  agent.start();
  CHECK_THROWS_WITH(await_failure(agent), has_text(cause));
}

TEST_CASE_METHOD(SecureSite, "a bad certificate or key is named") {
  const auto check = [&](const ServerTls& tls, const std::string& cause) {
    options.tls = tls;
    CHECK_THROWS_AS(Server(options), InputError);
    CHECK_THROWS_WITH(Server(options), has_text(cause));
  };
  const Identity expired(folder, "expired", &authority, "IP:127.0.0.1", -60);
  check({host.cert_file}, "--tls-key");
  check({"", "", authority.cert_file}, "--tls-cert");
  check({folder.file("missing"), host.key_file}, "No such file");
  check({host.key_file, host.key_file}, "no PEM certificate");
  check({host.cert_file, host.cert_file}, "no PEM private key");
  check({host.cert_file, member.key_file}, "not the key of the certificate");
  check({expired.cert_file, expired.key_file}, "expired");
  check({host.cert_file, host.key_file, folder.write("empty", "")}, "empty for TLS");
}

TEST_CASE_METHOD(SecureSite, "beyond loopback, neither TLS nor tokens will do alone") {
  (GENERATE(true, false) ? options.listen : options.http) = "0.0.0.0:0";
  SECTION("no TLS") { options.tls = {}; }
  SECTION("no tokens") { options.require_tokens = false; }
  CHECK_THROWS_WITH(Server(options), has_text("without both TLS and tokens"));
}

// An agent does not connect until it is started.
TEST_CASE("a worker refuses a plain server on another machine, unless that is waived") {
  const WorkerEnvironment environment;
  AgentOptions options{.server = "farm.invalid:1", .device = find_device("cpu")};
  CHECK_THROWS_WITH(Agent(options), has_text("without TLS"));
  options.insecure = true;
  CHECK_NOTHROW(Agent(options));
  options.credentials.token = "kt_1";
  CHECK_THROWS_WITH(Agent(options), has_text("plain text"));
}

}  // namespace
}  // namespace kerntune::testing
