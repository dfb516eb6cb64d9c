// Each enum on the wire lists the tuner's enumerators in order, after a leading UNSPECIFIED.
#pragma once

#include <string>

#include "tuner/base/error.h"

namespace kerntune {

template <typename Wire, typename Enum>
Wire enum_to_message(Enum value) {
  return static_cast<Wire>(static_cast<int>(value) + 1);
}

// `last` is Enum's last enumerator. Throws InputError for an unspecified or unknown value.
template <typename Enum>
Enum enum_from_message(int value, Enum last, const std::string& what) {
  if (value < 1 || value > static_cast<int>(last) + 1) {
    throw InputError("missing or unknown " + what + " (" + std::to_string(value) + ")");
  }
  return static_cast<Enum>(value - 1);
}

}  // namespace kerntune
