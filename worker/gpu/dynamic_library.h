#pragma once

#include <optional>
#include <string>

namespace kerntune {

// A library loaded at run time. It is never unloaded, since drivers leave threads behind.
class DynamicLibrary {
 public:
  // Throws Error, with the loader's reason, if it cannot be loaded.
  explicit DynamicLibrary(std::string path);
  static std::optional<DynamicLibrary> try_load(const std::string& path);

  // Throws Error if the library lacks it.
  void* find(const char* symbol) const;

 private:
  std::string path_;
  void* handle_;
};

// A library's function, with its name for messages.
template <typename Signature>
struct Symbol {
  Symbol(const DynamicLibrary& library, const char* symbol)
      : name(symbol), address(reinterpret_cast<Signature*>(library.find(symbol))) {}

  const char* name;
  Signature* address;
};

// An environment variable's value, or `fallback` if it is unset or empty.
std::string variable_or(const char* name, const std::string& fallback);

}  // namespace kerntune
