#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace kerntune {

// The gRPC statuses that the server uses, with their numbers.
enum class RpcCode : uint8_t {
  ok = 0,
  cancelled = 1,
  invalid_argument = 3,
  not_found = 5,
  permission_denied = 7,
  resource_exhausted = 8,
  failed_precondition = 9,
  unimplemented = 12,
  internal = 13,
  unavailable = 14,
  unauthenticated = 16,
};

std::string_view name_of(RpcCode code);

struct RpcStatus {
  RpcCode code = RpcCode::ok;
  std::string message{};
};

// What a caller is told of an exception. OK for a null one.
RpcStatus status_of(const std::exception_ptr& error);

// One call of any kind, with its messages as bytes. No method waits, and once the call has ended
// they do nothing. A server cannot stop while a call is owned, so what lives long holds a weak_ptr.
// Thread-safe.
class RpcCall {
 public:
  // Gets nothing once the caller has sent its last message.
  using OnMessage = std::function<void(std::optional<std::string>)>;
  // `interrupted` is false only if the call was ended by finish() or reply().
  using OnEnd = std::function<void(RpcCode code, bool interrupted)>;

  virtual ~RpcCall() = default;

  // Such as "/kerntune.v1.Tuner/Tune".
  virtual const std::string& method() const = 0;
  // The metadata of that name, or empty.
  virtual std::string_view authorization() const = 0;
  virtual std::string peer() const = 0;

  // Asks for the next message, one at a time. `on_message` runs on a network thread.
  virtual void read(OnMessage on_message) = 0;
  // Messages wait in a queue while the caller is slow. A long queue keeps only the last of each run
  // of `replaceable` ones, and a call whose queue still grows too large is cut off.
  virtual void send(std::string message, bool replaceable) = 0;
  // Ends the call once all that was sent has gone out.
  virtual void finish(RpcStatus status) = 0;
  // Sends a last message, and finishes with OK.
  virtual void reply(std::string message) = 0;
  // Ends the call now, dropping what is queued.
  virtual void interrupt(RpcStatus status) = 0;
  // Adds a function that runs on a network thread when the call has ended, or at once if it has.
  virtual void on_end(OnEnd on_end) = 0;
};

using CallPtr = std::shared_ptr<RpcCall>;

// Runs `step`, and finishes the call with the error if it throws.
template <typename Step>
void attempt(RpcCall& call, const Step& step) {
  try {
    step();
  } catch (...) {
    call.finish(status_of(std::current_exception()));
  }
}

}  // namespace kerntune
