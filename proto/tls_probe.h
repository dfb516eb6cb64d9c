#pragma once

#include <string>

#include "proto/credentials.h"

namespace kerntune {

// gRPC tells only that a connection failed. This shakes hands with the server itself, and says how
// the two ends disagree about TLS, if they do. It is empty for any other failure, and for an
// address that is not "HOST:PORT". It sends no token, and waits at most a second for each step.
std::string find_tls_fault(const std::string& address, const Credentials& credentials);

}  // namespace kerntune
