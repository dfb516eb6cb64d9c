// The types and helper functions that generated C uses, each defined only if it is asked for.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "tuner/lower/loop_nest.h"
#include "tuner/render/dialect.h"

namespace kerntune {

// A C scalar or vector type. `element` is f64, f32, or i or u followed by a width in bits.
struct CType {
  std::string element;
  int lanes = 1;

  int element_bytes() const { return std::stoi(element.substr(1)) / 8; }
  bool is_float() const { return element[0] == 'f'; }
  CType with(std::string other) const { return {std::move(other), lanes}; }
  CType as_signed() const { return with("i" + element.substr(1)); }
  CType as_unsigned() const { return with("u" + element.substr(1)); }
  auto operator<=>(const CType&) const = default;
};

// How a tensor's elements lie in memory.
CType stored_as(DType type, int lanes = 1);

// How they are held once loaded.
inline CType computed_as(DType type, int lanes = 1) {
  return stored_as(type == DType::boolean ? DType::i32 : compute_type(type), lanes);
}

class CPrelude {
 public:
  explicit CPrelude(Target target = {}) : target_(std::move(target)) {}
  const Dialect& dialect() const { return dialect_; }
  bool on_gpu() const { return on_gpu_; }

  // Each gives the name to use. On a CPU, a vector type's name plus "u" is the same type,
  // unaligned.
  std::string type(const CType& type);
  std::string pointer(const Buffer& buffer, int lanes = 1);
  std::string helper(std::string_view name, const CType& type);
  // For a helper whose vector form is written apart, as `<name>_lanes`.
  std::string any_width(const std::string& name, const CType& type) {
    return helper(type.lanes > 1 ? name + "_lanes" : name, type);
  }
  // A function of libm, such as "exp", of one or two arguments. It gives the same bits at any
  // width.
  std::string math(std::string_view name, int arguments, const CType& type);
  // The conversion of a vector of integers to another width.
  std::string resize_integers(const CType& from, const CType& to);
  // A function (total, a, b) that adds an Op::dot to the total. If it `needs_feature`, it also
  // takes whether `kt_has_feature()`, as a constant.
  struct Dot {
    std::string function;
    bool needs_feature;
  };
  Dot dot(DType first, int lanes);
  // Those of dialect.h.
  std::string gpu_function(std::string_view name);
  std::string matrix_function(const MatrixUnit& unit);

  const std::string& text() const { return text_; }

 private:
  std::string expand(std::string_view pattern, const std::string& symbol, const CType& type);
  std::string from_library(std::string_view name, int arguments, const CType& type);
  // math(), by way of the same function for `other` lanes: more of them, or half as many.
  std::string resized(std::string_view name, int arguments, const CType& type, const CType& other);

  Target target_;
  const Dialect& dialect_ = dialect_of(target_.kind);
  bool on_gpu_ = target_.is_gpu();
  std::set<std::string> defined_;
  std::string text_;
};

}  // namespace kerntune
