#include "server/rpc/farm_services.h"

#include <fmt/format.h>

#include <algorithm>

#include "proto/messages.h"
#include "proto/parse_message.h"

namespace kerntune {
namespace {

// Looking up a few kernels takes less time than handing them to another thread.
constexpr size_t kSmallLookupBytes = 4096;

template <typename Value>
std::string bytes_of(const Value& value) {
  return to_message(value).SerializeAsString();
}

template <typename Request>
bool has_source(const Request& request) {
  return std::ranges::any_of(request.kernels(),
                             [](const v1::Kernel& one) { return !one.t1().empty(); });
}

Daemon::Watcher watcher_for(const CallPtr& watching) {
  return [weak = std::weak_ptr(watching)](const JobUpdate& update) {
    const CallPtr call = weak.lock();
    if (!call) return;
    for (const TuneEvent& event : update.events) {
      call->send(event.SerializeAsString(), event.has_progress());
    }
    if (update.finished) call->finish(status_of(update.error));
  };
}

Daemon::Reply reply_for(const CallPtr& polling) {
  return [weak = std::weak_ptr(polling)](const PollResponse& response,
                                         const std::exception_ptr& error) {
    const CallPtr call = weak.lock();
    if (!call) return;
    if (error) return call->finish(status_of(error));
    call->reply(bytes_of(response));
  };
}

}  // namespace

Routes FarmServices::routes() {
  const std::string tuner = "/kerntune.v1.Tuner/";
  return {
      {tuner + "Tune", route(TokenRole::tune, &FarmServices::tune, dispatching_)},
      {tuner + "Watch", route(TokenRole::read, &FarmServices::watch, dispatching_)},
      {tuner + "Stop", route(TokenRole::tune, &FarmServices::stop, dispatching_)},
      {tuner + "Status", route(TokenRole::read, &FarmServices::status, reading_)},
      {tuner + "Lookup",
       route(TokenRole::read, &FarmServices::lookup, reading_, kSmallLookupBytes)},
      {tuner + "ListTrials", route(TokenRole::read, &FarmServices::list_trials, reading_)},
      {tuner + "ListDevices", route(TokenRole::read, &FarmServices::list_devices, reading_)},
      {"/kerntune.v1.Dispatch/Poll", route(TokenRole::worker, &FarmServices::poll, dispatching_)},
      {tuner + "PutData", route(TokenRole::tune, &FarmServices::put_data, moving_data_)},
      {"/kerntune.v1.Dispatch/GetData",
       route(TokenRole::worker, &FarmServices::get_data, moving_data_)},
  };
}

Route FarmServices::route(TokenRole role, Handler handler, ThreadPool& pool, size_t inline_bytes) {
  const auto serve = [=, this, &pool](const CallPtr& call, const Caller& caller) {
    read_request(call, [=, this, &pool](std::string request) {
      if (request.size() < inline_bytes) return (this->*handler)(call, caller, request);
      // A call that ends while it waits for a thread is dropped.
      pool.post([=, this, weak = std::weak_ptr(call), bytes = std::move(request)] {
        if (const CallPtr open = weak.lock()) {
          attempt(*open, [&] { (this->*handler)(open, caller, bytes); });
        }
      });
    });
  };
  return {role, serve};
}

void FarmServices::hang_up_if_interrupted(RpcCall& call, Daemon::Ticket ticket) {
  call.on_end([this, ticket](RpcCode, bool interrupted) {
    if (!interrupted) return;
    dispatching_.post([this, ticket] {
      try {
        daemon_.hang_up(ticket);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the caller has gone.
      }
    });
  });
}

void FarmServices::check_may_send_source(const Caller& caller) const {
  if (caller.may_send_source || is_open_to_source_) return;
  if (caller.name.empty()) {
    throw PermissionError(
        "source is arbitrary code, so a daemon without tokens takes it only with --allow-source");
  }
  throw PermissionError(fmt::format(
      "source is arbitrary code, and needs a token with the role source, which '{}' lacks",
      caller.name));
}

void FarmServices::tune(const CallPtr& call, const Caller& caller, const std::string& request) {
  const auto message = parse_message<v1::TuneRequest>(request);
  if (has_source(message)) check_may_send_source(caller);
  TuneRequest job = from_message(message);
  hang_up_if_interrupted(*call, daemon_.tune(std::move(job), caller, watcher_for(call)));
}

void FarmServices::watch(const CallPtr& call, const Caller&, const std::string& request) {
  const std::string job_id = parse_message<v1::WatchRequest>(request).job_id();
  hang_up_if_interrupted(*call, daemon_.watch(job_id, watcher_for(call)));
}

void FarmServices::stop(const CallPtr& call, const Caller& caller, const std::string& request) {
  daemon_.stop(parse_message<v1::StopRequest>(request).job_id(), caller);
  call->reply(v1::StopResponse().SerializeAsString());
}

void FarmServices::status(const CallPtr& call, const Caller&, const std::string&) {
  call->reply(daemon_.status().SerializeAsString());
}

void FarmServices::lookup(const CallPtr& call, const Caller&, const std::string& request) {
  auto message = parse_message<v1::LookupRequest>(request);
  if (!has_source(message)) return call->reply(bytes_of(daemon_.lookup(from_message(message))));
  // However short it is, it may take too long for a network thread.
  reading_.post([this, weak = std::weak_ptr(call), query = std::move(message)] {
    if (const CallPtr open = weak.lock()) {
      attempt(*open, [&] { open->reply(bytes_of(daemon_.lookup(from_message(query)))); });
    }
  });
}

void FarmServices::list_trials(const CallPtr& call, const Caller&, const std::string& request) {
  const auto query = parse_message<v1::ListTrialsRequest>(request);
  call->reply(bytes_of(daemon_.trials(from_message(query.kernel()), from_message(query.target()),
                                      query.include_context())));
}

void FarmServices::list_devices(const CallPtr& call, const Caller&, const std::string&) {
  call->reply(bytes_of(daemon_.devices()));
}

void FarmServices::poll(const CallPtr& call, const Caller&, const std::string& request) {
  const PollRequest report = from_message(parse_message<v1::PollRequest>(request));
  hang_up_if_interrupted(*call, daemon_.poll(report, reply_for(call)));
}

void FarmServices::put_data(const CallPtr& call, const Caller& caller, const std::string& request) {
  check_may_send_source(caller);
  const auto put = parse_message<v1::PutDataRequest>(request);
  v1::PutDataResponse response;
  response.set_received(data_.put(put.hash(), put.size(), put.offset(), put.piece()));
  call->reply(response.SerializeAsString());
}

void FarmServices::get_data(const CallPtr& call, const Caller&, const std::string& request) {
  const auto get = parse_message<v1::GetDataRequest>(request);
  v1::GetDataResponse response;
  response.set_piece(data_.get(get.hash(), get.offset(), kPieceBytes));
  call->reply(response.SerializeAsString());
}

}  // namespace kerntune
