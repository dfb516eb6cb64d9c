// Serialised kerntune.v1 messages, for code that does not include protobuf. Reading applies the
// checks of the wire, and throws InputError.
#pragma once

#include <string>
#include <string_view>

#include "proto/tuner_types.h"

namespace kerntune {

std::string kernel_bytes(const Tunable& kernel);
Tunable kernel_from_bytes(std::string_view bytes);

std::string request_bytes(const TuneRequest& request);
TuneRequest request_from_bytes(std::string_view bytes);

}  // namespace kerntune
