#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <regex>

#include "tuner/base/error.h"
#include "tuner/kernel/vocabulary.h"
#include "tuner/render/c_prelude.h"
#include "tuner/render/program.h"

namespace kerntune {
namespace {

// Those of C up to C23, and names that compilers or the two included headers define.
constexpr std::string_view kReservedWords =
    " alignas alignof asm auto bool break case char const constexpr continue default do double else"
    " enum extern false float for goto if inline int long nullptr register restrict return short"
    " signed sizeof static static_assert struct switch thread_local true typedef typeof"
    " typeof_unqual union unsigned void volatile while main linux unix offsetof unreachable NULL ";

bool is_reserved(std::string_view name) {
  constexpr std::array kPrefixes{"_", "kt_", "KT_", "omp_", "GOMP_"};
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

void check_symbol(std::string_view symbol, const Dialect& dialect) {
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
  throw InputError(
      fmt::format("cannot export '{}': {}; choose another with --symbol NAME", symbol, cause));
}

std::string cuda_launches(const Program& program, bool preparing) {
  constexpr int64_t kSharedBytesWithoutAsking = 48 << 10;
  std::string text;
  const auto call = [&](const std::string& what) {
    text += fmt::format("  if (kt_error == cudaSuccess) kt_error = {};\n", what);
  };
  for (const auto& [function, blocks, threads, shared_bytes, grid, prepares] : program.launches) {
    if (prepares != preparing) continue;
    if (shared_bytes > kSharedBytesWithoutAsking) {
      call(fmt::format("cudaFuncSetAttribute({}, cudaFuncAttributeMaxDynamicSharedMemorySize, {})",
                       function, shared_bytes));
    }
    call(fmt::format("cudaLaunchKernel({}, {}, {}, kt_arguments, {}, stream)", function, blocks,
                     threads, shared_bytes));
  }
  return text;
}

struct Signature {
  std::string comment;
  std::string parameters;
  std::vector<std::string> arguments;
};

Signature signature_of(const Kernel& kernel, std::string_view symbol, const Dialect& dialect,
                       int64_t scratch_bytes) {
  CPrelude names;
  Signature signature{"/*\n"};
  for (int index = 0; index < kernel.argument_count(); ++index) {
    const Tensor& tensor = kernel.tensors[index];
    signature.comment +=
        fmt::format(" * a{} is {}: {}[{}]{}\n", index, tensor.name, name_of(tensor.type),
                    fmt::join(tensor.shape, ", "), tensor.is_constant ? " constant" : "");
    signature.parameters +=
        fmt::format("{}{} *a{}, ", tensor.role == TensorRole::in ? "const " : "",
                    names.type(stored_as(tensor.type)), index);
    signature.arguments.push_back(fmt::format("a{}", index));
  }
  signature.comment += fmt::format(fmt::runtime(dialect.scratch_note), symbol, scratch_bytes);
  signature.parameters += "void *scratch";
  signature.arguments.emplace_back("scratch");
  if (kernel.has_constants()) {
    signature.comment +=
        " * prepared is aligned as scratch is. The prepare step fills it once, and reads only the\n"
        " * constant tensors.\n";
    signature.parameters += ", void *prepared";
    signature.arguments.emplace_back("prepared");
  }
  signature.comment += " */\n";
  return signature;
}

}  // namespace

std::string export_header(const Kernel& kernel, std::string_view symbol, DeviceKind kind) {
  const Dialect& dialect = dialect_of(kind);
  if (dialect.declaration.empty()) throw InputError(fmt::format("{} has no header", name_of(kind)));
  check_symbol(symbol, dialect);
  const Signature signature = signature_of(kernel, symbol, dialect, 0);
  std::string sizes = fmt::format("extern const size_t {}_scratch_bytes;\n", symbol);
  std::string functions =
      fmt::format(fmt::runtime(dialect.declaration), symbol, signature.parameters);
  if (kernel.has_constants()) {
    sizes += fmt::format("extern const size_t {}_prepared_bytes;\n", symbol);
    functions += fmt::format(fmt::runtime(dialect.declaration), fmt::format("{}_prepare", symbol),
                             signature.parameters);
  }
  return fmt::format(
      "/* Generated by kerntune. */\n#pragma once\n\n{}#include <stddef.h>\n#include <stdint.h>\n"
      "\n#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n{}\n{}{}\n#ifdef __cplusplus\n}}\n#endif\n",
      dialect.includes, sizes, signature.comment, functions);
}

std::string export_source(const Program& program, const Kernel& kernel, std::string_view symbol,
                          DeviceKind kind) {
  const Dialect& dialect = dialect_of(kind);
  if (!dialect.declaration.empty()) check_symbol(symbol, dialect);
  const Signature signature = signature_of(kernel, symbol, dialect, program.scratch_bytes);
  std::string sizes;
  std::string functions;
  for (const bool preparing : {false, true}) {
    if (dialect.definition.empty() || (preparing && !kernel.has_constants())) continue;
    sizes += fmt::format(fmt::runtime(dialect.size_definition), symbol,
                         preparing ? "prepared" : "scratch",
                         preparing ? program.prepared_bytes : program.scratch_bytes);
    functions +=
        fmt::format(fmt::runtime(dialect.definition),
                    fmt::format("{}{}", symbol, preparing ? "_prepare" : ""), signature.parameters,
                    preparing ? "kt_prepare" : "kt_kernel", fmt::join(signature.arguments, ", "),
                    fmt::join(signature.arguments, ", &"), cuda_launches(program, preparing));
  }
  return fmt::format("{}{}\n{}{}{}{}", program.source, dialect.export_includes, sizes,
                     sizes.empty() ? "" : "\n", signature.comment, functions);
}

}  // namespace kerntune
