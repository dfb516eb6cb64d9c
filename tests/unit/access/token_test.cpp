#include <google/protobuf/descriptor.pb.h>

#include <map>
#include <set>

#include "client/client.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "proto/channel.h"
#include "proto/kernel_bytes.h"
#include "proto/parse_message.h"
#include "tests/catch.h"
#include "tests/unit/access/peers.h"

namespace kerntune::testing {
namespace {

namespace reflection = grpc::reflection::v1;

constexpr const char* kReflect = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo";
constexpr const char* kOldReflect =
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";

// From the descriptors that the server itself gives out, so that no new method can be missed.
std::set<std::string> methods_of(const Server& server, const Credentials& credentials) {
  const auto ask = [&](const reflection::ServerReflectionRequest& request) {
    return parse_message<reflection::ServerReflectionResponse>(
        RawCall(server.address(), credentials, kReflect, request.SerializeAsString())
            .read()
            .value());
  };
  reflection::ServerReflectionRequest request;
  request.set_list_services("");
  const reflection::ServerReflectionResponse list = ask(request);
  std::set<std::string> methods;
  for (const reflection::ServiceResponse& listed : list.list_services_response().service()) {
    request.set_file_containing_symbol(listed.name());
    const reflection::FileDescriptorResponse files = ask(request).file_descriptor_response();
    REQUIRE(files.file_descriptor_proto_size() > 0);
    const auto file =
        parse_message<google::protobuf::FileDescriptorProto>(files.file_descriptor_proto(0));
    CHECK(files.file_descriptor_proto_size() > file.dependency_size());
    for (const auto& service : file.service()) {
      for (const auto& method : service.method()) {
        methods.insert("/" + file.package() + "." + service.name() + "/" + method.name());
      }
    }
  }
  return methods;
}

TEST_CASE_METHOD(Site, "every RPC refuses a missing, wrong, revoked or under-privileged token") {
  const std::set<TokenRole> readers{TokenRole::read, TokenRole::tune, TokenRole::source,
                                    TokenRole::admin};
  const std::set<TokenRole> tuners{TokenRole::tune, TokenRole::source, TokenRole::admin};
  const std::map<std::string, std::set<TokenRole>> allowed{
      {"/kerntune.v1.Tuner/Tune", tuners},
      {"/kerntune.v1.Tuner/Stop", tuners},
      {"/kerntune.v1.Tuner/Watch", readers},
      {"/kerntune.v1.Tuner/Status", readers},
      {"/kerntune.v1.Tuner/Lookup", readers},
      {"/kerntune.v1.Tuner/ListTrials", readers},
      {"/kerntune.v1.Tuner/ListDevices", readers},
      {"/kerntune.v1.Dispatch/Poll", {TokenRole::worker, TokenRole::admin}},
      {"/kerntune.v1.Tuner/PutData", {TokenRole::source}},
      {"/kerntune.v1.Dispatch/GetData", {TokenRole::worker, TokenRole::admin}},
      {kReflect, readers},
      {kOldReflect, readers}};
  std::map<TokenRole, Credentials> holders;
  for (const TokenRole role :
       {TokenRole::read, TokenRole::tune, TokenRole::source, TokenRole::worker, TokenRole::admin})
    holders[role] = as(role);
  const Credentials revoked{.token = tokens.create("former", TokenRole::admin)};
  const Credentials wrong{.token = "kt_" + std::string(64, 'f')};
  const Credentials stored_hash{.token = token_hash(holders[TokenRole::admin].token)};
  std::string said;
  {
    const Server server(options);
    std::set<std::string> methods = methods_of(server, revoked);
    tokens.revoke("former");
    methods.insert(kOldReflect);
    CHECK(std::erase_if(methods,
                        [](const auto& name) { return name.starts_with("/grpc.health."); }) == 2);
    REQUIRE(methods.size() == allowed.size());

    for (const std::string& method : methods) {
      CAPTURE(method);
      // The request is garbage, so a refusal also shows that the token is checked first.
      const auto code_for = [&](const Credentials& credentials) {
        const RpcStatus status = RawCall(server.address(), credentials, method, "\xff").finish();
        said += status.message;
        return status.code;
      };
      for (const Credentials& stranger : {Credentials{}, wrong, revoked, stored_hash}) {
        CHECK(code_for(stranger) == RpcCode::unauthenticated);
      }
      for (const auto& [role, credentials] : holders) {
        CAPTURE(name_of(role));
        const RpcCode code = code_for(credentials);
        if (allowed.at(method).contains(role)) {
          CHECK((code == RpcCode::invalid_argument || code == RpcCode::ok));
        } else {
          CHECK(code == RpcCode::permission_denied);
        }
      }
    }
    CHECK(RawCall(server.address(), {}, "/kerntune.v1.Tuner/Guess").finish().code ==
          RpcCode::unimplemented);
  }
  CHECK_THAT(log, has_text("refused /"));
  CHECK_THAT(log + said, !has_text("kt_"));
  CHECK_THAT(read_text(options.db_path) + read_text(options.db_path + "-wal"),
             !has_text(revoked.token));
}

TEST_CASE_METHOD(Site, "revoking a token ends its open stream, and stops its job") {
  const Credentials tuner = as(TokenRole::tune);
  const Server server(options);
  const Client admin(server.address(), {as(TokenRole::admin)});
  RawCall stream(server.address(), tuner, "/kerntune.v1.Tuner/Tune", request_bytes(request));
  REQUIRE(stream.read());
  tokens.revoke("tune");
  CHECK(stream.finish().code == RpcCode::unauthenticated);
  admin.watch(admin.status().jobs().at(0).id());
  CHECK(admin.status().jobs().at(0).state() == JobStatus::STATE_CANCELLED);
  CHECK_THROWS_AS(Client(server.address(), {tuner}).status(), AccessError);
}

TEST_CASE_METHOD(Site, "a job belongs to its token, whatever name the request claims") {
  const Server server(options);
  const Client owner(server.address(), {as(TokenRole::tune)});
  const Client other(server.address(), {{.token = tokens.create("other", TokenRole::tune)}});
  request.client = "other";
  const std::string job = owner.submit(request);
  CHECK(other.status().jobs().at(0).client() == "tune");
  CHECK_THROWS_AS(other.cancel(job), AccessError);
  Client(server.address(), {as(TokenRole::admin)}).cancel(job);
  CHECK(owner.status().jobs().at(0).state() == JobStatus::STATE_CANCELLED);
}

TEST_CASE_METHOD(Site, "a token's name is taken until it is revoked") {
  const std::string first = tokens.create("ci", TokenRole::tune);
  CHECK_THROWS_WITH(tokens.create("ci", TokenRole::admin), has_text("exists"));
  tokens.revoke("ci");
  CHECK(tokens.list().at(0).revoked > 0);
  const std::string second = tokens.create("ci", TokenRole::read);
  CHECK_FALSE(tokens.find_valid(token_hash(first)));
  CHECK(tokens.find_valid(token_hash(second)).value().role == TokenRole::read);

  CHECK_THROWS_AS(tokens.create("", TokenRole::read), InputError);
  CHECK_THROWS_AS(tokens.create("a\nb", TokenRole::read), InputError);
  CHECK_THROWS_AS(tokens.revoke("nobody"), InputError);
  CHECK_THROWS_WITH(tokens.revoke(second), !has_text(second));
  CHECK_THROWS_AS(token_role_named("root"), InputError);
}

// These only read the addresses. Nothing connects to them.
TEST_CASE("a token stays on this machine unless it is encrypted") {
  for (const char* here : {"localhost:1", "127.0.0.2:1", "[::1]:1", "unix:/a", "unix-abstract:a"}) {
    CHECK_NOTHROW(check_token(here, {.token = "kt_1"}));
  }
  for (const char* away : {"farm.invalid:1", "127.0.0.1.invalid:1", "localhost:1@farm.invalid:1",
                           "dns:///farm.invalid:1"}) {
    CHECK_THROWS_WITH(check_token(away, {.token = "kt_1"}),
                      has_text("plain text") && !has_text("kt_1"));
    CHECK_NOTHROW(check_token(away, {.tls = true, .token = "kt_1"}));
  }
  CHECK_THROWS_WITH(check_token("localhost:1", {.token = "kt_1\n"}),
                    has_text("malformed") && !has_text("kt_1"));
}

}  // namespace
}  // namespace kerntune::testing
