#pragma once

#include "client/cli/arguments/options.h"

namespace kerntune::cli {

// Reconciles --device with the options that suit only one kind of device: the suffix of -o, --tf32
// and --threads. Without --device, they choose the kind. With another kind, --threads is dropped
// with a warning, and the others throw InputError, as does an unknown suffix.
void settle_device(Options& options);

}  // namespace kerntune::cli
