#include "worker/gpu/gpu.h"

#include <fmt/format.h>

namespace kerntune {

std::string identity_of(std::span<const unsigned char> uuid) {
  return fmt::format("gpu-{:02x}", fmt::join(uuid, ""));
}

}  // namespace kerntune
