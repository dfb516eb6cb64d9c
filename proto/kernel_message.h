// Conversions between a Kernel and its protobuf message.
#pragma once

#include <string>

#include "kerntune/v1/kernel.pb.h"
#include "tuner/base/error.h"
#include "tuner/tunable/tunable.h"

namespace kerntune {

// A fault in one entry of a message's list. what() names the entry, such as `nodes[7]`.
class KernelEntryError : public InputError {
 public:
  KernelEntryError(const std::string& message, const char* list, int index)
      : InputError(message), list_(list), index_(index) {}

  const char* list() const { return list_; }
  int index() const { return index_; }

 private:
  const char* list_;  // A string literal.
  int index_;
};

v1::Kernel to_message(const Tunable& tunable);

// Applies every check and limit of the language, so the message may come from anyone. Throws
// InputError. from_message(to_message(kernel)) == kernel.
Tunable from_message(const v1::Kernel& message);
// The same, where only a formula will do.
Kernel formula_from(const v1::Kernel& message);

}  // namespace kerntune
