#include "server/rpc/standard_services.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <array>
#include <set>

#include "grpc/health/v1/health.pb.h"
#include "grpc/reflection/v1/reflection.pb.h"
#include "proto/parse_message.h"

namespace kerntune {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using grpc::reflection::v1::ServerReflectionRequest;
using grpc::reflection::v1::ServerReflectionResponse;

constexpr std::array kServices{"kerntune.v1.Tuner", "kerntune.v1.Dispatch", "grpc.health.v1.Health",
                               "grpc.reflection.v1.ServerReflection"};

// The empty name stands for the whole server.
bool names_a_service(const std::string& request) {
  const std::string name = parse_message<HealthCheckRequest>(request).service();
  return name.empty() || std::ranges::count(kServices, name) > 0;
}

std::string health_bytes(HealthCheckResponse::ServingStatus status) {
  HealthCheckResponse response;
  response.set_status(status);
  return response.SerializeAsString();
}

void add_with_imports(const FileDescriptor& file, std::set<const FileDescriptor*>& added,
                      ServerReflectionResponse& response) {
  if (!added.insert(&file).second) return;
  google::protobuf::FileDescriptorProto description;
  file.CopyTo(&description);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(
      description.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) {
    add_with_imports(*file.dependency(i), added, response);
  }
}

ServerReflectionResponse reflect(const ServerReflectionRequest& request) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const FileDescriptor* file = nullptr;
  if (request.has_file_by_filename()) file = pool.FindFileByName(request.file_by_filename());
  if (request.has_file_containing_symbol()) {
    // A method is found only once its service's file has been loaded.
    for (const char* service : kServices) pool.FindServiceByName(service);
    file = pool.FindFileContainingSymbol(request.file_containing_symbol());
  }

  if (file != nullptr) {
    std::set<const FileDescriptor*> added;
    add_with_imports(*file, added, response);
  } else if (request.has_list_services()) {
    for (const char* service : kServices) {
      response.mutable_list_services_response()->add_service()->set_name(service);
    }
  } else if (const std::string& type = request.all_extension_numbers_of_type();
             pool.FindMessageTypeByName(type) != nullptr) {
    // None of the messages has extensions.
    response.mutable_all_extension_numbers_response()->set_base_type_name(type);
  } else {
    response.mutable_error_response()->set_error_code(static_cast<int>(RpcCode::not_found));
    response.mutable_error_response()->set_error_message("no such file, symbol or extension");
  }
  return response;
}

void answer_reflection(const CallPtr& call) {
  call->read([call](const std::optional<std::string>& request) {
    if (!request) return call->finish({});
    call->send(reflect(parse_message<ServerReflectionRequest>(*request)).SerializeAsString(),
               false);
    answer_reflection(call);
  });
}

}  // namespace

// Probes cannot carry a token, and learn no more than that the server is up.
Routes HealthService::routes() {
  const auto open_route = [this](auto handler) {
    return Route{std::nullopt, [=, this](const CallPtr& call, const Caller&) {
                   read_request(call, [=, this](const std::string& request) {
                     (this->*handler)(call, request);
                   });
                 }};
  };
  return {{"/grpc.health.v1.Health/Check", open_route(&HealthService::check)},
          {"/grpc.health.v1.Health/Watch", open_route(&HealthService::watch)}};
}

bool HealthService::is_serving() const {
  const std::lock_guard lock(mutex_);
  return serving_;
}

void HealthService::stop_serving() {
  const std::lock_guard lock(mutex_);
  serving_ = false;
  for (const std::weak_ptr<RpcCall>& watcher : watchers_) {
    if (const CallPtr call = watcher.lock())
      call->reply(health_bytes(HealthCheckResponse::NOT_SERVING));
  }
}

void HealthService::check(const CallPtr& call, const std::string& request) const {
  if (!names_a_service(request)) return call->finish({RpcCode::not_found, "no such service"});
  call->reply(
      health_bytes(is_serving() ? HealthCheckResponse::SERVING : HealthCheckResponse::NOT_SERVING));
}

void HealthService::watch(const CallPtr& call, const std::string& request) {
  if (!names_a_service(request)) {
    return call->send(health_bytes(HealthCheckResponse::SERVICE_UNKNOWN), false);
  }
  std::unique_lock lock(mutex_);
  if (!serving_) return call->reply(health_bytes(HealthCheckResponse::NOT_SERVING));
  call->send(health_bytes(HealthCheckResponse::SERVING), false);
  const auto entry = watchers_.insert(watchers_.end(), call);
  lock.unlock();
  call->on_end([this, entry](RpcCode, bool) {
    const std::lock_guard erasing(mutex_);
    watchers_.erase(entry);
  });
}

Routes reflection_routes() {
  const Route route{TokenRole::read,
                    [](const CallPtr& call, const Caller&) { answer_reflection(call); }};
  // Many tools still ask for v1alpha, whose messages are the same.
  return {{"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", route},
          {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", route}};
}

}  // namespace kerntune
