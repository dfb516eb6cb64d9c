#include "proto/tls_probe.h"

#include <fmt/format.h>
#include <netdb.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "proto/address.h"

namespace kerntune {
namespace {

// The first bytes of TLS records.
constexpr char kAlertRecord = 21;
constexpr char kHandshakeRecord = 22;

class Socket {
 public:
  explicit Socket(const HostAndPort& address) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    const std::string port = std::to_string(address.port);
    if (getaddrinfo(address.host.c_str(), port.c_str(), &hints, &found) != 0) return;
    for (const addrinfo* next = found; next != nullptr && fd_ < 0; next = next->ai_next)
      open(*next);
    freeaddrinfo(found);
  }
  ~Socket() {
    if (fd_ >= 0) close(fd_);
  }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  bool connected() const { return fd_ >= 0; }

  // Sends what TLS has to say, and gives it the answer. Returns false if there was none. The bytes
  // pass through memory because OpenSSL's own writes can raise SIGPIPE.
  bool exchange(SSL& tls) {
    std::array<char, 16384> bytes{};
    for (int size = 0; (size = BIO_read(SSL_get_wbio(&tls), bytes.data(), bytes.size())) > 0;) {
      send(fd_, bytes.data(), size, MSG_NOSIGNAL);
    }
    const ssize_t size = recv(fd_, bytes.data(), bytes.size(), 0);
    if (size <= 0) return false;
    if (!first_byte_) first_byte_ = bytes[0];
    BIO_write(SSL_get_rbio(&tls), bytes.data(), static_cast<int>(size));
    return true;
  }

  std::optional<char> first_byte() const { return first_byte_; }

 private:
  void open(const addrinfo& address) {
    fd_ = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd_ < 0) return;
    const timeval patience{.tv_sec = 1};
    setsockopt(fd_, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (connect(fd_, address.ai_addr, address.ai_addrlen) == 0) return;
    close(fd_);
    fd_ = -1;
  }

  int fd_ = -1;
  std::optional<char> first_byte_;
};

using Tls = std::unique_ptr<SSL, decltype(&SSL_free)>;

Tls make_client(const std::string& host, const Credentials& credentials) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_client_method()),
                                                                  SSL_CTX_free);
  if (!credentials.ca_file.empty()) {
    SSL_CTX_load_verify_file(context.get(), credentials.ca_file.c_str());
  } else if (credentials.uses_tls()) {
    SSL_CTX_set_default_verify_paths(context.get());
  }
  if (!credentials.cert_file.empty()) {
    SSL_CTX_use_certificate_chain_file(context.get(), credentials.cert_file.c_str());
    SSL_CTX_use_PrivateKey_file(context.get(), credentials.key_file.c_str(), SSL_FILETYPE_PEM);
  }
  Tls tls(SSL_new(context.get()), SSL_free);
  SSL_set_bio(tls.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_verify(tls.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set1_host(tls.get(), host.c_str());
  SSL_set_tlsext_host_name(tls.get(), host.c_str());
  constexpr std::array<unsigned char, 3> kHttp2{2, 'h', '2'};
  SSL_set_alpn_protos(tls.get(), kHttp2.data(), kHttp2.size());
  SSL_set_connect_state(tls.get());
  return tls;
}

// A server that accepts the handshake goes on to send its HTTP/2 settings.
bool is_greeted(SSL& tls, Socket& socket) {
  ERR_clear_error();
  char byte = 0;
  int result = 0;
  while ((result = SSL_read(&tls, &byte, 1)) <= 0) {
    if (SSL_get_error(&tls, result) != SSL_ERROR_WANT_READ || !socket.exchange(tls)) break;
  }
  ERR_clear_error();
  return result > 0;
}

int note_certificate_request(SSL*, void* asked) {
  *static_cast<bool*>(asked) = true;
  return 1;
}

}  // namespace

std::string find_tls_fault(const std::string& address, const Credentials& credentials) {
  const std::optional<HostAndPort> parts = split_address(address);
  if (!parts || parts->host == "unix" || parts->host == "unix-abstract") return "";
  Socket socket(*parts);
  if (!socket.connected()) return "";
  const Tls tls = make_client(parts->host, credentials);
  bool asked_for_certificate = false;
  SSL_set_cert_cb(tls.get(), note_certificate_request, &asked_for_certificate);
  const bool greeted = is_greeted(*tls, socket);

  const std::optional<char> first = socket.first_byte();
  if (!first) return "";
  const bool speaks_tls = first == kHandshakeRecord || first == kAlertRecord;
  if (!credentials.uses_tls()) {
    return speaks_tls ? "it speaks TLS; give --tls, or --tls-ca with its authority's certificate"
                      : "";
  }
  if (!speaks_tls)
    return "it does not speak TLS; leave out the TLS options, or give it a certificate";
  const long verdict = SSL_get_verify_result(tls.get());
  if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH) {
    return fmt::format("its certificate is not for {}; use a name that it lists", parts->host);
  }
  if (verdict != X509_V_OK) {
    return fmt::format("its certificate is not trusted ({}); check --tls-ca",
                       X509_verify_cert_error_string(verdict));
  }
  if (greeted || !asked_for_certificate) return "";
  return credentials.cert_file.empty()
             ? "it asks for a client certificate; give --tls-cert and --tls-key"
             : "it does not accept the client certificate in " + credentials.cert_file;
}

}  // namespace kerntune
