#pragma once

#include <span>

#include "tuner/kernel/evaluate/value.h"
#include "tuner/kernel/kernel.h"

namespace kerntune {

// Combines the terms of one reduction. The result's error covers any order of them.
class Reduction {
 public:
  Reduction(Op op, DType type, const Arithmetic& arithmetic = {})
      : op_(op),
        type_(type),
        truncates_(type == DType::f32 && arithmetic.truncates_products),
        tf32_(type == DType::f32 && arithmetic.tf32),
        winograd_(type == DType::f32 && arithmetic.winograd) {}

  void add(std::span<const Value> terms);
  // After at least one term.
  Value result() const;

 private:
  struct Sum {
    double positive = 0;  // No partial sum lies outside -negative to positive.
    double negative = 0;
    double error = 0;
    double quantum = Value::kUnknown;  // The largest power of two that divides every term.
    double special = 0;                // The sum of the infinite and NaN terms.
  };
  struct Product {
    double value = 1;
    double upper = 1;    // With each term at the far end of its bound.
    double growth = 1;   // No partial product is larger,
    double decay = 1;    // nor smaller unless it is zero.
    double special = 1;  // The product of the infinite and NaN terms.
    bool exact = true;
    bool unknown = false;
  };

  void add_to_sum(std::span<const Value> terms);
  void add_to_product(std::span<const Value> terms);
  template <typename F>
  void fold(std::span<const Value> terms, F combine);
  Value sum() const;
  Value product() const;

  Op op_;
  DType type_;
  bool truncates_;
  bool tf32_;
  bool winograd_;
  int64_t count_ = 0;
  Sum sum_;
  Product product_;
  Value folded_;  // For the reductions whose order does not matter.
};

}  // namespace kerntune
