#include "server/rpc/listen_address.h"

#include <fmt/format.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "tuner/base/error.h"

namespace kerntune {
namespace {

constexpr std::string_view kUnix = "unix:";
constexpr std::string_view kAbstract = "unix-abstract:";
constexpr size_t kMaxSocketPath = sizeof(sockaddr_un::sun_path) - 1;

[[noreturn]] void refuse(const std::string& address, const std::string& cause) {
  throw Error(fmt::format("cannot listen on {}: {}", address, cause));
}

[[noreturn]] void refuse(const std::string& address, int error) {
  refuse(address, error == EADDRINUSE ? "the address is already in use; is another server running?"
                                      : std::generic_category().message(error));
}

// A socket's path is short, and gRPC reads it as part of a URI.
bool suits_a_socket(std::string_view folder) {
  return folder.starts_with('/') && folder.size() + 32 <= kMaxSocketPath &&
         folder.find_first_of("%?# ") == std::string_view::npos && !folder.starts_with("//");
}

std::filesystem::path make_private_folder() {
  const char* preferred = std::getenv("TMPDIR");
  // The last is in memory, for when the disk is full.
  for (const char* parent : {preferred, "/tmp", "/dev/shm"}) {
    if (parent == nullptr || !suits_a_socket(parent)) continue;
    std::string folder = std::filesystem::path(parent) / "kerntune-XXXXXX";
    if (mkdtemp(folder.data()) != nullptr) return folder;
  }
  throw Error("cannot create a folder for the server's socket in /tmp: " +
              std::generic_category().message(errno) + "; set TMPDIR to a writable folder");
}

// gRPC would silently take the path of a live server's socket.
void check_socket_path(const std::string& text, const std::string& path) {
  if (path.empty() || path.size() > kMaxSocketPath) {
    throw InputError(
        fmt::format("the socket's path in '{}' must have 1 to {} bytes", text, kMaxSocketPath));
  }
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, path.size());
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (probe < 0) refuse(text, errno);
  const bool live = connect(probe, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
  close(probe);
  if (live) refuse(text, EADDRINUSE);
}

// gRPC tells only that it could not bind, so try first to learn why.
void check_port(const std::string& text, const std::string& host, const std::string& port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(host.c_str(), port.c_str(), &hints, &found); status != 0) {
    refuse(text, gai_strerror(status));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, freeaddrinfo);
  const int probe = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (probe < 0) refuse(text, errno);
  const int on = 1;
  setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const int error = bind(probe, address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
  close(probe);
  if (error != 0) refuse(text, error);
}

}  // namespace

HostAndPort free_tcp_address(const std::string& text, bool may_be_public) {
  std::optional<HostAndPort> address = split_address(text);
  if (!address) {
    throw InputError(
        fmt::format("cannot listen on '{}'; give HOST:PORT, such as 127.0.0.1:7373", text));
  }
  // The name stands for two addresses, and two servers could take one each.
  if (address->host == "localhost") address->host = "127.0.0.1";
  if (!may_be_public && !address->is_loopback()) {
    throw InputError(fmt::format(
        "refusing to listen on {} without both TLS and tokens, as anyone who reaches it could use "
        "its workers and store results; give --tls-cert, --tls-key and --require-tokens, or use "
        "127.0.0.1, or --insecure on a trusted network",
        text));
  }
  check_port(text, address->host, std::to_string(address->port));
  return *address;
}

ListenAddress::ListenAddress(const std::string& text, bool may_be_public) : text_(text) {
  if (text.empty()) {
    private_folder_ = make_private_folder();
    text_ = std::string(kUnix) + (private_folder_ / "socket").string();
    return;
  }
  if (text.starts_with(kAbstract) && text.size() > kAbstract.size()) return;
  if (text.starts_with(kUnix)) {
    check_socket_path(text, text.substr(kUnix.size()));
    return;
  }
  tcp_ = free_tcp_address(text, may_be_public);
  text_ = tcp_->text();
}

ListenAddress::~ListenAddress() {
  std::error_code ignored;
  if (!private_folder_.empty()) std::filesystem::remove_all(private_folder_, ignored);
}

std::string ListenAddress::with_port(int port) const {
  return tcp_ ? HostAndPort{tcp_->host, port}.text() : text_;
}

}  // namespace kerntune
