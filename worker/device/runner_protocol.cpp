#include "worker/device/runner_protocol.h"

#include <sys/socket.h>

#include <cerrno>

namespace kerntune::runner {
namespace {

constexpr uint64_t kMaxPayload = uint64_t{1} << 30;

template <typename Byte, typename Transfer>
bool transfer_all(Byte* bytes, size_t count, Transfer transfer) {
  while (count > 0) {
    const ssize_t done = transfer(bytes, count);
    if (done < 0 && errno == EINTR) continue;
    if (done <= 0) return false;
    bytes += done;
    count -= done;
  }
  return true;
}

}  // namespace

bool send_message(int socket, Kind kind, std::string_view payload, int buffer) {
  const Header header{kind, buffer, payload.size()};
  const auto out = [&](const char* bytes, size_t count) {
    return send(socket, bytes, count, MSG_NOSIGNAL);
  };
  return transfer_all(reinterpret_cast<const char*>(&header), sizeof header, out) &&
         transfer_all(payload.data(), payload.size(), out);
}

bool receive_message(int socket, Message& message) {
  const auto in = [&](char* bytes, size_t count) { return recv(socket, bytes, count, 0); };
  if (!transfer_all(reinterpret_cast<char*>(&message.header), sizeof message.header, in) ||
      message.header.length > kMaxPayload) {
    return false;
  }
  message.payload.resize(message.header.length);
  return transfer_all(message.payload.data(), message.payload.size(), in);
}

}  // namespace kerntune::runner
