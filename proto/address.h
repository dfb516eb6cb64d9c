// Reading the addresses of servers. Nothing here looks a name up.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace kerntune {

struct HostAndPort {
  std::string host;  // An IPv6 address has no brackets.
  int port = 0;

  std::string text() const;
  // Whether the host is "localhost" or a loopback address. No other name counts.
  bool is_loopback() const;
};

// Empty unless the text is "HOST:PORT" or "[IPV6]:PORT".
std::optional<HostAndPort> split_address(std::string_view text);

// Whether a connection to the address is sure to stay on this machine.
bool is_on_this_machine(std::string_view address);

}  // namespace kerntune
