#include "proto/kernel_bytes.h"

#include "proto/messages.h"
#include "proto/parse_message.h"

namespace kerntune {

std::string kernel_bytes(const Tunable& kernel) { return to_message(kernel).SerializeAsString(); }

Tunable kernel_from_bytes(std::string_view bytes) {
  return from_message(parse_message<v1::Kernel>(bytes));
}

std::string request_bytes(const TuneRequest& request) {
  return to_message(request).SerializeAsString();
}

TuneRequest request_from_bytes(std::string_view bytes) {
  return from_message(parse_message<v1::TuneRequest>(bytes));
}

}  // namespace kerntune
