#include "worker/agent.h"

#include <fmt/format.h>

#include <future>
#include <random>
#include <thread>

#include "proto/address.h"
#include "tuner/base/error.h"
#include "worker/batch_run.h"
#include "worker/device/posix.h"
#include "worker/server_link.h"

namespace kerntune {
namespace {

using namespace std::chrono_literals;

// Also how long a cancellation may take to be noticed.
constexpr auto kHeartbeat = 250ms;
constexpr std::chrono::milliseconds kCallPatience = 10s;
constexpr std::chrono::milliseconds kFarewellPatience = 500ms;
// Results are worth a longer wait.
constexpr std::chrono::milliseconds kHandInPatience = 3s;
constexpr auto kFirstBackoff = 50ms;
constexpr std::chrono::milliseconds kLongestBackoff = 2s;
// In exclusive-process mode, a context keeps everyone else off the GPU. A job's next batch comes
// sooner than this, and finds it still there.
constexpr auto kKeepContext = 1s;
// Test data can take gigabytes, which an idle worker should not sit on.
constexpr auto kKeepTestData = 10s;

std::string random_id() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

// So that workers that lost a server together do not all come back together.
std::chrono::milliseconds with_jitter(std::chrono::milliseconds delay) {
  std::random_device source;
  return std::chrono::milliseconds(
      std::uniform_int_distribution(delay.count() / 2, delay.count())(source));
}

const std::string& trusted_server(const AgentOptions& options) {
  if (!options.insecure && !options.credentials.uses_tls() && !is_on_this_machine(options.server)) {
    throw InputError(fmt::format(
        "refusing to work for {} without TLS, as a worker runs whatever its server sends; give "
        "--tls or --tls-ca, or --insecure on a trusted network",
        options.server));
  }
  return options.server;
}

}  // namespace

class Agent::Session {
 public:
  explicit Session(AgentOptions options)
      : options_(std::move(options)),
        link_(trusted_server(options_), options_.credentials),
        backend_(open_backend(options_.device, {options_.source.confinement, options_.source.files,
                                                std::bind_front(&ServerLink::get_data, &link_)})),
        request_{.worker_id = random_id(),
                 .worker_name = options_.name.empty() ? host_name() : options_.name,
                 .offer = options_.device.target,
                 .device_index = options_.device.index,
                 .takes_source = options_.source.confinement.has_value()} {}

  ~Session() { stop_.request_stop(); }

  void start() { running_ = std::async(std::launch::async, &Session::run, this); }

  void check() const {
    if (running_.wait_for(0s) == std::future_status::ready) running_.get();
  }

 private:
  void run() {
    const std::stop_token stop = stop_.get_token();
    if (stop.stop_requested()) return;
    start_idling();
    try {
      while (!stop.stop_requested()) {
        if (batch_) batch_->wait(kHeartbeat, stop);
        collect();
        PollOutcome outcome = link_.poll(request_, kCallPatience, stop);
        if (outcome.answered) {
          follow(std::move(outcome));
        } else if (!stop.stop_requested()) {
          back_off(outcome.trouble, stop);
        }
      }
    } catch (...) {
      batch_.reset();
      throw;
    }
    leave();
  }

  void log(const std::string& line) const {
    if (options_.log) options_.log(line);
  }

  // On a thread of its own, because the server holds an idle worker's call.
  void start_idling() {
    idling_ = std::jthread([this](const std::stop_token& stop) {
      sleep_unless_stopped(kKeepContext, stop);
      if (!stop.stop_requested()) backend_->free_device();
      sleep_unless_stopped(kKeepTestData - kKeepContext, stop);
      if (!stop.stop_requested()) backend_->release();
    });
  }

  // Brings the request up to date. Results stay in it until the server has acknowledged them.
  void collect() {
    if (batch_ && batch_->report(request_)) {
      batch_.reset();
      start_idling();
    }
    request_.active_batch = batch_ ? batch_->id() : 0;
  }

  void follow(PollOutcome outcome) {
    if (backoff_ != kFirstBackoff) log("connected to " + options_.server);
    backoff_ = kFirstBackoff;
    if (request_.failure) log("a batch failed: " + request_.failure->message);
    request_.results.clear();
    request_.failure = std::move(outcome.unreadable);
    if (outcome.response.abandon && batch_) batch_->abandon();
    if (outcome.response.batch && !batch_) {
      idling_ = {};
      batch_ = std::make_unique<BatchRun>(*backend_, std::move(*outcome.response.batch));
    }
  }

  void back_off(const std::string& trouble, const std::stop_token& stop) {
    if (backoff_ == kFirstBackoff) {
      log(fmt::format("cannot reach {}, and will keep trying: {}", options_.server, trouble));
    }
    sleep_unless_stopped(with_jitter(backoff_), stop);
    backoff_ = std::min(2 * backoff_, kLongestBackoff);
  }

  // Hands in what was measured, and spares the server the wait for the lease to run out.
  void leave() {
    if (batch_) batch_->abandon();
    collect();
    request_.leaving = true;
    link_.poll(request_, request_.results.empty() ? kFarewellPatience : kHandInPatience, {});
    idling_ = {};
    backend_->release();
  }

  AgentOptions options_;
  ServerLink link_;
  std::unique_ptr<Backend> backend_;
  PollRequest request_;
  std::unique_ptr<BatchRun> batch_;
  std::stop_source stop_;
  std::chrono::milliseconds backoff_ = kFirstBackoff;
  std::jthread idling_;               // Has the back end while there is no batch.
  std::shared_future<void> running_;  // Last, as its destructor waits for the thread.
};

Agent::Agent(AgentOptions options) : session_(std::make_unique<Session>(std::move(options))) {}
Agent::~Agent() = default;

void Agent::start() { session_->start(); }
void Agent::check() const { session_->check(); }

}  // namespace kerntune
