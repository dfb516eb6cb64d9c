// Any text is refused with an InputError, or gives kernels that print and parse back to their keys.
#include <cstdlib>

#include "tuner/base/error.h"
#include "tuner/kernel/key.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/kernel/syntax/print.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace kerntune;
  std::vector<Kernel> kernels;
  try {
    kernels = parse_kernels({data, size});
  } catch (const InputError&) {
    return 0;
  }
  for (const Kernel& kernel : kernels) {
    if (kernel_key(parse_kernels(print_kernel(kernel)).at(0)) != kernel_key(kernel)) std::abort();
  }
  return 0;
}
