// Initialisation, devices and contexts.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "tests/fake_cuda/driver/state.h"

namespace fake_cuda {
namespace {

// GCC 12's LeakSanitizer misreads a library's thread-local block that starts 16 bytes into a page.
alignas(32) thread_local Context* current_context = nullptr;

// The first byte tells devices apart, so that a short prefix names one.
CUuuid uuid_of(int physical_index) {
  CUuuid uuid{{0, 'T', 'e', 's', 't', ' ', 'd', 'o', 'u', 'b', 'l', 'e'}};
  uuid.bytes[0] = static_cast<char>(physical_index);
  return uuid;
}

// Whether an entry of CUDA_VISIBLE_DEVICES names the device: by index, or by the start of its UUID.
bool names_device(const std::string& entry, int physical_index) {
  const CUuuid uuid = uuid_of(physical_index);
  std::string text = "GPU-";
  for (int i = 0; i < 16; ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return entry == std::to_string(physical_index) || (entry.size() >= 6 && text.starts_with(entry));
}

// The list ends at its first invalid entry.
std::vector<int> visible_devices(int count) {
  std::vector<int> all(count);
  for (int i = 0; i < count; ++i) all[i] = i;
  const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
  if (list == nullptr) return all;
  std::vector<int> visible;
  std::istringstream entries(list);
  for (std::string entry; std::getline(entries, entry, ',');) {
    const auto found = std::ranges::find_if(all, [&](int i) { return names_device(entry, i); });
    if (found == all.end()) break;
    visible.push_back(*found);
    all.erase(found);
  }
  return visible;
}

// For a lock that lasts as long as the process.
int open_lock(const std::string& name) {
  return open((driver().folder + "/" + name).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

void wake_unless_awake() {
  const int lock = open_lock("awake");
  if (flock(lock, LOCK_EX | LOCK_NB) == 0)
    std::ofstream(driver().folder + "/wakes", std::ios::app) << '+';
  flock(lock, LOCK_SH);
}

void claim_context(Context& context) {
  if (!driver().is_exclusive || context.is_retained) return;
  const int lock = open_lock("context" + std::to_string(context.physical_index));
  context.is_retained = flock(lock, LOCK_EX | LOCK_NB) == 0;
  if (!context.is_retained) close(lock);
  require(context.is_retained, CUDA_ERROR_DEVICE_UNAVAILABLE);
}

CUresult initialise() {
  // FakeCuda writes these.
  const char* settings = std::getenv("CUDA_TEST_DOUBLE");
  int count = 0;
  int error = 0;
  std::istringstream(settings == nullptr ? "" : settings) >> count >> driver().capability >>
      driver().memory_bytes >> error >> driver().is_exclusive >> std::quoted(driver().folder);
  if (error != 0) return static_cast<CUresult>(error);
  if (count > 0) wake_unless_awake();
  for (const int index : visible_devices(count)) {
    driver().devices.emplace_back().physical_index = index;
  }
  return driver().devices.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

Context& find_device(CUdevice device) {
  require(device >= 0 && device < std::ssize(driver().devices), CUDA_ERROR_INVALID_DEVICE);
  return driver().devices[device];
}

int attribute_value(CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return kBlockThreads;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return kSharedBytesWithoutOptIn;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return kWarpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: return 64 << 10;
    // These two are small, so that filling the device or flushing its cache is quick.
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 4;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return 64 << 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return driver().capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return driver().capability % 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return driver().max_shared_bytes();
    default: throw CUDA_ERROR_INVALID_VALUE;
  }
}

const char* name_of(CUresult error) {
#define NAME(code) \
  case code: return #code
  switch (error) {
    NAME(CUDA_SUCCESS);
    NAME(CUDA_ERROR_INVALID_VALUE);
    NAME(CUDA_ERROR_OUT_OF_MEMORY);
    NAME(CUDA_ERROR_NOT_INITIALIZED);
    NAME(CUDA_ERROR_STUB_LIBRARY);
    NAME(CUDA_ERROR_DEVICE_UNAVAILABLE);
    NAME(CUDA_ERROR_NO_DEVICE);
    NAME(CUDA_ERROR_INVALID_DEVICE);
    NAME(CUDA_ERROR_INVALID_IMAGE);
    NAME(CUDA_ERROR_INVALID_CONTEXT);
    NAME(CUDA_ERROR_NO_BINARY_FOR_GPU);
    NAME(CUDA_ERROR_INVALID_HANDLE);
    NAME(CUDA_ERROR_NOT_FOUND);
    NAME(CUDA_ERROR_NOT_READY);
    NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
    NAME(CUDA_ERROR_ILLEGAL_INSTRUCTION);
    NAME(CUDA_ERROR_MISALIGNED_ADDRESS);
    NAME(CUDA_ERROR_LAUNCH_FAILED);
    NAME(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
    NAME(CUDA_ERROR_UNKNOWN);
    default: return nullptr;
  }
#undef NAME
}

}  // namespace

int Driver::max_shared_bytes() const {
  if (capability < 80) return 64 << 10;
  if (capability == 80 || capability == 87) return 163 << 10;
  return (capability >= 90 && capability < 120 ? 227 : 99) << 10;
}

Driver& driver() {
  // Never destroyed, because a kernel may still be running when the process exits.
  static auto* const instance = new Driver;
  return *instance;
}

CUresult after_init(const std::function<void()>& body) {
  const std::lock_guard lock(driver().mutex);
  try {
    require(driver().initialised == CUDA_SUCCESS, CUDA_ERROR_NOT_INITIALIZED);
    body();
    return CUDA_SUCCESS;
  } catch (const CUresult& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
}

CUresult in_context(const std::function<void(Context&)>& body) {
  return after_init([&] {
    require(current_context != nullptr, CUDA_ERROR_INVALID_CONTEXT);
    require(driver().fault == CUDA_SUCCESS, driver().fault);
    body(*current_context);
  });
}

}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuGetErrorName(CUresult error, const char** name) {
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *name = name_of(error);
  return *name == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  const std::lock_guard lock(driver().mutex);
  std::optional<CUresult>& result = driver().initialised;
  if (!result) result = initialise();
  return *result;
}

CUresult cuDriverGetVersion(int* version) {
  if (version == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *version = 13000;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return after_init([&] { output(count) = static_cast<int>(driver().devices.size()); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return after_init([&] {
    find_device(ordinal);
    output(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return after_init([&] {
    find_device(device);
    require(length > 0);
    std::snprintf(&output(name), length, "Test double sm_%d", driver().capability);
  });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return after_init([&] { output(uuid) = uuid_of(find_device(device).physical_index); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return after_init([&] {
    find_device(device);
    output(value) = attribute_value(attribute);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return after_init([&] {
    require(driver().fault == CUDA_SUCCESS, driver().fault);
    claim_context(find_device(device));
    output(context) = &find_device(device);
  });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return after_init([&] {
    if (context == nullptr) context = current_context;
    require(context != nullptr, CUDA_ERROR_INVALID_CONTEXT);
    output(id) = reinterpret_cast<uintptr_t>(context);
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return after_init([&] {
    if (context != nullptr) find_handle(driver().devices, context, CUDA_ERROR_INVALID_CONTEXT);
    current_context = context;
  });
}
