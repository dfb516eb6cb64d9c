// The gRPC face of the daemon: it converts messages and errors, and holds no logic.
#include "server/server.h"

#include <grpcpp/grpcpp.h>

#include <chrono>

#include "kerntune/v1/tuner.grpc.pb.h"
#include "kerntune/v1/worker.grpc.pb.h"
#include "proto/kernel_message.h"
#include "proto/tuner_message.h"
#include "proto/worker_message.h"
#include "server/daemon.h"
#include "server/listen_address.h"

namespace kerntune {
namespace {

// A status travels percent-encoded in a header, and clients refuse headers of over 8 KB.
constexpr size_t kMaxStatusBytes = 2000;
// How long stopped jobs get to send their results.
constexpr std::chrono::milliseconds kShutdownGrace{500};

grpc::Status status_of(grpc::StatusCode code, const std::exception& error) {
  return {code, std::string(error.what()).substr(0, kMaxStatusBytes)};
}

template <typename Handler>
grpc::Status answer(const Handler& handler) {
  try {
    handler();
    return grpc::Status::OK;
  } catch (const InputError& error) {
    return status_of(grpc::INVALID_ARGUMENT, error);
  } catch (const Error& error) {
    return status_of(grpc::FAILED_PRECONDITION, error);
  } catch (const std::exception& error) {
    return status_of(grpc::INTERNAL, error);
  }
}

class TunerService final : public v1::Tuner::Service {
 public:
  explicit TunerService(Daemon& daemon) : daemon_(daemon) {}

  grpc::Status Tune(grpc::ServerContext* context, const v1::TuneRequest* request,
                    grpc::ServerWriter<v1::TuneEvent>* writer) override {
    const auto send = [&](const TuneEvent& event) { return writer->Write(to_message(event)); };
    const auto cancelled = [&] { return context->IsCancelled(); };
    return answer([&] { daemon_.tune(from_message(*request), send, cancelled); });
  }

  grpc::Status Stop(grpc::ServerContext*, const v1::StopRequest* request,
                    v1::StopResponse*) override {
    return answer([&] { daemon_.stop(request->job_id()); });
  }

  grpc::Status Lookup(grpc::ServerContext*, const v1::LookupRequest* request,
                      v1::LookupResponse* response) override {
    return answer([&] { *response = to_message(daemon_.lookup(from_message(*request))); });
  }

  grpc::Status ListTrials(grpc::ServerContext*, const v1::ListTrialsRequest* request,
                          v1::ListTrialsResponse* response) override {
    return answer([&] {
      *response = to_message(
          daemon_.trials(from_message(request->kernel()), from_message(request->target())));
    });
  }

  grpc::Status ListDevices(grpc::ServerContext*, const v1::ListDevicesRequest*,
                           v1::ListDevicesResponse* response) override {
    return answer([&] { *response = to_message(daemon_.devices()); });
  }

 private:
  Daemon& daemon_;
};

class DispatchService final : public v1::Dispatch::Service {
 public:
  explicit DispatchService(Daemon& daemon) : daemon_(daemon) {}

  grpc::Status Poll(grpc::ServerContext* context, const v1::PollRequest* request,
                    v1::PollResponse* response) override {
    std::optional<PollResponse> reply;
    const auto cancelled = [&] { return context->IsCancelled(); };
    grpc::Status status = answer([&] { reply = daemon_.poll(from_message(*request), cancelled); });
    if (!status.ok()) return status;
    if (!reply) return {grpc::UNAVAILABLE, "the server is shutting down"};
    *response = to_message(*reply);
    return status;
  }

 private:
  Daemon& daemon_;
};

}  // namespace

struct Server::State {
  explicit State(const ServerOptions& options)
      : listen(options.listen, options.insecure), daemon(options) {}

  ListenAddress listen;
  Daemon daemon;
  TunerService tuner{daemon};
  DispatchService dispatch{daemon};
  std::unique_ptr<grpc::Server> server;
  std::string address;
};

Server::Server(const ServerOptions& options) : state_(std::make_unique<State>(options)) {
  grpc::ServerBuilder builder;
  // By default a second server would silently share the port.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetMaxSendMessageSize(kMaxMessageBytes);
  int port = 0;
  builder.AddListeningPort(state_->listen.text(), grpc::InsecureServerCredentials(), &port);
  builder.RegisterService(&state_->tuner);
  builder.RegisterService(&state_->dispatch);
  state_->server = builder.BuildAndStart();
  if (!state_->server) {
    throw Error("cannot listen on " + state_->listen.text() +
                ": the address is in use, or may not be created there");
  }
  state_->address = state_->listen.with_port(port);
}

Server::~Server() {
  // gRPC would spend any grace period waiting for idle clients to hang up.
  const bool had_jobs = state_->daemon.shut_down();
  state_->server->Shutdown(std::chrono::system_clock::now() + (had_jobs ? 1 : 0) * kShutdownGrace);
}

const std::string& Server::address() const { return state_->address; }

}  // namespace kerntune
