// The names that a library may export.
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <regex>

#include "tuner/base/error.h"
#include "tuner/kernel/vocabulary.h"
#include "tuner/render/dialect.h"
#include "tuner/render/library.h"

namespace kerntune {
namespace {

// Those of C up to C23, and names that compilers or the two included headers define.
constexpr std::string_view kReservedWords =
    " alignas alignof asm auto bool break case char const constexpr continue default do double else"
    " enum extern false float for goto if inline int long nullptr register restrict return short"
    " signed sizeof static static_assert struct switch thread_local true typedef typeof"
    " typeof_unqual union unsigned void volatile while main linux unix offsetof unreachable NULL ";

bool is_reserved(std::string_view name) {
  constexpr std::array kPrefixes{"_", "kt_", "KT_", "ktd_", "omp_", "GOMP_"};
  constexpr std::array kLimitPrefixes{"INT",         "UINT",   "SIZE_", "PTRDIFF_",
                                      "SIG_ATOMIC_", "WCHAR_", "WINT_"};
  constexpr std::array kLimitSuffixes{"_MAX", "_MIN", "_WIDTH", "_C"};
  constexpr std::array kTypePrefixes{"int",    "uint",       "size_",   "ptrdiff_",
                                     "wchar_", "max_align_", "nullptr_"};
  const auto starts = [&](const char* prefix) { return name.starts_with(prefix); };
  const auto ends = [&](const char* suffix) { return name.ends_with(suffix); };
  return kReservedWords.find(fmt::format(" {} ", name)) != std::string_view::npos ||
         std::ranges::any_of(kPrefixes, starts) ||
         (std::ranges::any_of(kTypePrefixes, starts) && ends("_t")) ||
         (std::ranges::any_of(kLimitPrefixes, starts) && std::ranges::any_of(kLimitSuffixes, ends));
}

// An export named `expf` or `memcpy` would replace that function for the program that links it.
// The library itself is the only complete list. A search of libm goes on to libc.
bool is_in_c_library(const std::string& name) {
  static void* const libm = dlopen("libm.so.6", RTLD_LAZY);
  return dlsym(libm, name.c_str()) != nullptr;
}

void check_symbol(std::string_view symbol, const Dialect& dialect, bool is_one_of_many) {
  std::string_view cause;
  if (symbol.empty() || is_digit(symbol[0]) || !std::ranges::all_of(symbol, is_name_character)) {
    cause = "it is not a C identifier";
  } else if (is_reserved(symbol)) {
    cause = "C or the generated code reserves that name";
  } else if (is_in_c_library(std::string(symbol))) {
    cause = "the C library has a symbol of that name";
  } else if (std::regex_match(symbol.begin(), symbol.end(),
                              std::regex(std::string(dialect.reserved_names)))) {
    cause = "C++ or CUDA reserves that name";
  } else {
    return;
  }
  throw InputError(fmt::format("cannot export '{}': {}; {}", symbol, cause,
                               is_one_of_many ? "give all names a prefix with --symbol PREFIX"
                                              : "choose another with --symbol NAME"));
}

}  // namespace

void check_symbols(std::span<const Export> exports, DeviceKind kind) {
  constexpr std::array kSuffixes{
      "", "_scratch_bytes", "_most_scratch_bytes", "_prepared_bytes", "_prepare", "_prepare_for"};
  std::map<std::string, std::string> owners;
  for (const Export& one : exports) {
    if (kind != DeviceKind::opencl) check_symbol(one.symbol, dialect_of(kind), exports.size() > 1);
    for (const char* suffix : kSuffixes) {
      const auto [owner, is_new] = owners.emplace(one.symbol + suffix, one.kernel.name);
      if (is_new) continue;
      throw InputError(fmt::format("the kernels {} and {} would both export '{}'; rename one",
                                   owner->second, one.kernel.name, owner->first));
    }
  }
}

}  // namespace kerntune
