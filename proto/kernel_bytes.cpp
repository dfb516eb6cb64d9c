#include "proto/kernel_bytes.h"

#include "proto/kernel_message.h"

namespace kerntune {

std::string kernel_bytes(const Kernel& kernel) { return to_message(kernel).SerializeAsString(); }

}  // namespace kerntune
