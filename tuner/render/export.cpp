#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <regex>

#include "tuner/base/error.h"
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

bool is_identifier(std::string_view name) {
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name,
                             [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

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

// C++'s keywords, and what nvcc declares in every file.
bool is_reserved_by_cuda(const std::string& name) {
  static const std::regex taken(
      "cuda.*|CUDA.*|cu[A-Z].*|CU[a-z_].*|atomic[A-Z].*|make_.*[1-4]|(tex|surf)([123]D|Cube).*|"
      "(u?(char|short|int|long|longlong)|float|double)[1-4].*|dim3|(thread|block)Idx|(block|grid)"
      "Dim|"
      "assert|u(short|int|long)|warpSize|(u|ll|ull)?(min|max)|clock64|any|all|ballot|saturate|std|("
      "is|sign)(nan|inf|finite|"
      "bit)|"
      "(rsqrt|rcbrt|rhypot|r?norm([34]d)?|normcdf(inv)?|erfc?inv|erfcx|(sin|cos|sincos)pi|fdivide)"
      "f?|"
      "(and|or|xor|not)(_eq)?|bitand|bitor|compl|catch|char(8|16|32)_t|class|co_(await|return|"
      "yield)|"
      "concept|const(eval|init)|(const|dynamic|reinterpret|static)_cast|decltype|delete|explicit|"
      "export|friend|mutable|namespace|new|noexcept|operator|private|protected|public|requires|"
      "template|this|throw|try|typeid|typename|using|virtual");
  return std::regex_match(name, taken);
}

void check_symbol(std::string_view symbol, DeviceKind kind) {
  std::string_view cause;
  if (!is_identifier(symbol)) {
    cause = "it is not a C identifier";
  } else if (is_reserved(symbol)) {
    cause = "C or the generated code reserves that name";
  } else if (is_in_c_library(std::string(symbol))) {
    cause = "the C library has a symbol of that name";
  } else if (kind == DeviceKind::cuda && is_reserved_by_cuda(std::string(symbol))) {
    cause = "C++ or CUDA reserves that name";
  } else {
    return;
  }
  throw InputError(
      fmt::format("cannot export '{}': {}; choose another with --symbol NAME", symbol, cause));
}

std::string cuda_launches(const Program& program) {
  constexpr int64_t kSharedBytesWithoutAsking = 48 << 10;
  std::string text;
  const auto call = [&](const std::string& what) {
    text += fmt::format("  if (kt_error == cudaSuccess) kt_error = {};\n", what);
  };
  for (const auto& [function, blocks, threads, shared_bytes] : program.launches) {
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
  std::string arguments;
};

Signature signature_of(const Kernel& kernel, DeviceKind kind) {
  CPrelude names;
  Signature signature;
  for (int index = 0; index < kernel.argument_count(); ++index) {
    const Tensor& tensor = kernel.tensors[index];
    signature.comment += fmt::format(" * a{} is {}: {}[{}]\n", index, tensor.name,
                                     name_of(tensor.type), fmt::join(tensor.shape, ", "));
    signature.parameters +=
        fmt::format("{}{} *a{}, ", tensor.role == TensorRole::in ? "const " : "",
                    names.type(stored_as(tensor.type)), index);
    signature.arguments += fmt::format("{}a{}, ", kind == DeviceKind::cuda ? "&" : "", index);
  }
  return signature;
}

}  // namespace

std::string export_header(const Kernel& kernel, std::string_view symbol, DeviceKind kind) {
  check_symbol(symbol, kind);
  const bool cuda = kind == DeviceKind::cuda;
  const Signature signature = signature_of(kernel, kind);
  return fmt::format(
      "/* Generated by kerntune. */\n#pragma once\n\n{3}#include <stddef.h>\n#include "
      "<stdint.h>\n\n"
      "#ifdef __cplusplus\nextern \"C\" {{\n#endif\n\nextern const size_t {0}_scratch_bytes;\n\n"
      "/*\n{1} * scratch has {0}_scratch_bytes bytes{4}.\n */\n"
      "{5} {0}({2}void *scratch{6});\n\n#ifdef __cplusplus\n}}\n#endif\n",
      symbol, signature.comment, signature.parameters,
      cuda ? "#include <cuda_runtime_api.h>\n" : "",
      cuda ? ". All are device pointers, aligned to 16 bytes" : " and is 64-byte aligned",
      cuda ? "cudaError_t" : "void", cuda ? ", cudaStream_t stream" : "");
}

std::string export_source(const Program& program, const Kernel& kernel, std::string_view symbol,
                          DeviceKind kind) {
  if (kind != DeviceKind::opencl) check_symbol(symbol, kind);
  const auto [comment, parameters, arguments] = signature_of(kernel, kind);
  if (kind == DeviceKind::opencl) {
    return fmt::format("{}\n/*\n{} * scratch has {} bytes.\n */\n", program.source, comment,
                       program.scratch_bytes);
  }
  if (kind == DeviceKind::cuda) {
    return fmt::format(
        "{0}\n#include <stdint.h>\n\nextern \"C\" const size_t {1}_scratch_bytes = {2};\n\n"
        "/*\n{3} * scratch has {1}_scratch_bytes bytes. All are device pointers, aligned to 16 "
        "bytes.\n */\n"
        "extern \"C\" cudaError_t {1}({4}void *scratch, cudaStream_t stream) {{\n"
        "  void *kt_arguments[] = {{{5}&scratch}};\n"
        "  cudaError_t kt_error = cudaSuccess;\n{6}  return kt_error;\n}}\n",
        program.source, symbol, program.scratch_bytes, comment, parameters, arguments,
        cuda_launches(program));
  }
  return fmt::format(
      "{0}\nconst size_t {1}_scratch_bytes = {2};\n\n"
      "/*\n{3} * scratch has {1}_scratch_bytes bytes and is 64-byte aligned.\n */\n"
      "void {1}({4}void *scratch) {{ kt_kernel({5}scratch); }}\n",
      program.source, symbol, program.scratch_bytes, comment, parameters, arguments);
}

}  // namespace kerntune
