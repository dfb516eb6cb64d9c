// Device memory. Copies to and from the host wait for the stream. The other operations join it.
#include <algorithm>
#include <cstring>

#include "tests/fake_cuda/driver/state.h"

namespace fake_cuda {
namespace {

constexpr size_t kAlignment = 256;
// New memory holds junk, and not a likely choice of poison. Huge allocations stay mostly untouched.
constexpr unsigned char kJunk = 0x5b;
constexpr size_t kJunkBytes = 16 << 20;

// The range must lie within one allocation, or start a global variable.
unsigned char* find_range(Context& context, CUdeviceptr address, size_t bytes) {
  for (const CUmod_st& module : context.modules) {
    const auto global = module.globals.find(address);
    if (global != module.globals.end() && bytes <= global->second.size())
      return global->second.data();
  }
  auto after = context.allocations.upper_bound(address);
  require(after != context.allocations.begin());
  const auto& [start, memory] = *--after;
  require(address - start <= memory->size() && bytes <= memory->size() - (address - start));
  return memory->data() + (address - start);
}

}  // namespace
}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuMemAlloc_v2(CUdeviceptr* address, size_t bytes) {
  return in_context([&](Context& context) {
    require(address != nullptr && bytes > 0);
    require(bytes <= driver().memory_bytes - context.allocated_bytes, CUDA_ERROR_OUT_OF_MEMORY);
    auto memory = std::make_shared<GuardedMemory>(bytes, kAlignment);
    std::memset(memory->data(), kJunk, std::min(bytes, kJunkBytes));
    *address = reinterpret_cast<CUdeviceptr>(memory->data());
    context.allocations.emplace(*address, std::move(memory));
    context.allocated_bytes += bytes;
  });
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return in_context([&](Context& context) {
    if (address == 0) return;
    context.stream.synchronize();
    const auto allocation = context.allocations.extract(address);
    require(!allocation.empty());
    context.allocated_bytes -= allocation.mapped()->size();
  });
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t bytes) {
  return in_context([&](Context& context) {
    if (bytes == 0) return;
    require(from != nullptr);
    context.stream.synchronize();
    std::memcpy(find_range(context, to, bytes), from, bytes);
  });
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t bytes) {
  return in_context([&](Context& context) {
    if (bytes == 0) return;
    require(to != nullptr);
    context.stream.synchronize();
    std::memcpy(to, find_range(context, from, bytes), bytes);
  });
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return in_context([&](Context& context) {
    if (bytes == 0) return;
    require(to + bytes <= from || from + bytes <= to);
    void* target = find_range(context, to, bytes);
    const void* source = find_range(context, from, bytes);
    context.stream.submit([=] {
      std::memcpy(target, source, bytes);
      return std::nullopt;
    });
  });
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t bytes) {
  return in_context([&](Context& context) {
    if (bytes == 0) return;
    context.stream.submit([=, target = find_range(context, to, bytes)] {
      std::memset(target, value, bytes);
      return std::nullopt;
    });
  });
}
