// Short ways to write the kernels that the language's tests need.
#pragma once

#include <string>

#include "tuner/base/error.h"
#include "tuner/kernel/syntax/parse.h"
#include "tuner/kernel/syntax/print.h"

namespace kerntune {

// `lines` start on line 2.
inline std::string kernel_around(const std::string& lines) {
  return "kernel k {\n" + lines + "\n}\n";
}

// The lines of a kernel that ends in `Y[i] = value`, with an input of each type and N = 8.
inline std::string storing(const std::string& value, const std::string& type = "f32") {
  return "size N = 8\nin D: f64[N]\nin F: f32[N]\nin H: f16[N]\nin L: i64[N]\nin I: i32[N]\n"
         "in S: i8[N]\nin U: u8[N]\nin B: bool[N]\nin Table: f32[256]\nout Y: " +
         type + "[N]\nY[i] = " + value;
}

inline Kernel kernel_of(const std::string& lines) { return parse_kernels(kernel_around(lines))[0]; }

// The message of the InputError that `step` throws, or "accepted".
template <typename Step>
std::string refusal_by(const Step& step) {
  try {
    step();
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

inline std::string file_refusal(const std::string& text) {
  return refusal_by([&] { parse_kernels(text, "f.kern"); });
}

inline std::string refusal(const std::string& lines) { return file_refusal(kernel_around(lines)); }

// `value` as the parser understood it, printed with every conversion.
inline std::string understood(const std::string& value, const std::string& type = "f32") {
  const std::string text = print_kernel(kernel_of(storing(value, type)));
  const size_t start = text.find("Y[i] = ") + 7;
  return text.substr(start, text.find('\n', start) - start);
}

inline std::string repeated(const std::string& text, int count) {
  std::string result;
  for (int i = 0; i < count; ++i) result += text;
  return result;
}

}  // namespace kerntune
