#pragma once

#include <string_view>

#include "proto/tuner_types.h"
#include "tuner/base/error.h"

namespace kerntune {

// Throws InputError if the bytes are not such a protobuf message.
template <typename Message>
Message parse_message(std::string_view bytes) {
  Message message;
  if (bytes.size() > kMaxMessageBytes ||
      !message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    throw InputError("the bytes are not a " + message.GetTypeName() + " message");
  }
  return message;
}

}  // namespace kerntune
