#include "worker/gpu/dynamic_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>

#include "tuner/base/error.h"

namespace kerntune {

DynamicLibrary::DynamicLibrary(std::string path)
    : path_(std::move(path)), handle_(dlopen(path_.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();
  const bool absent = reason.starts_with(path_ + ": cannot open");
  throw Error(absent ? path_ + " was not found" : reason);
}

std::optional<DynamicLibrary> DynamicLibrary::try_load(const std::string& path) {
  if (dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) return std::nullopt;
  return DynamicLibrary(path);
}

void* DynamicLibrary::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) throw Error(fmt::format("{} is too old: it lacks {}", path_, symbol));
  return address;
}

std::string variable_or(const char* name, const std::string& fallback) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

}  // namespace kerntune
