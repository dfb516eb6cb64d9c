// The values of Python expressions, and what operators do to them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tuner/base/error.h"

namespace kerntune::python {

// The operation has no result for these values, as with a division by zero or a missing key.
class Undefined : public InputError {
 public:
  using InputError::InputError;
};

// A limit on work. A step is one operation, or one item or character that is made or compared, so
// steps bound memory as well as time.
class Steps {
 public:
  explicit Steps(int64_t limit) : limit_(limit) {}

  // Throws InputError once the limit is passed.
  void take(int64_t count = 1) {
    taken_ += count;
    if (taken_ > limit_) fail();
  }
  int64_t taken() const { return taken_; }

 private:
  [[noreturn]] void fail() const;

  int64_t limit_;
  int64_t taken_ = 0;
};

struct Object;
struct Order {
  bool operator()(const Object& a, const Object& b) const;
};
using Items = std::vector<Object>;
using Entries = std::map<Object, Object, Order>;

// Immutable, so copies are cheap. A tuple or a range is a list, and a set is a dict of its members.
// Integers have 64 bits. Accessors throw InputError for another type.
struct Object {
  using Text = std::shared_ptr<const std::string>;
  using List = std::shared_ptr<const Items>;
  using Dict = std::shared_ptr<const Entries>;

  std::variant<int64_t, bool, double, Text, List, Dict> held;

  template <typename T>
  const T* as() const {
    return std::get_if<T>(&held);
  }
  bool is_integer() const { return held.index() <= 1; }  // As a bool is.
  bool is_number() const { return held.index() <= 2; }

  int64_t integer() const;
  double number() const;
  bool truth() const;
  // What a `for` would go through.
  List items(Steps& steps) const;
};

Object make_text(std::string text);
Object make_list(Items items);

// Python's str() of a number or a string. Throws InputError for any other type.
std::string to_text(const Object& value);
// An expression for a number or a string.
std::string to_literal(const Object& value);
// "a list", for messages.
std::string_view type_of(const Object& value);
// Python's int() of a float.
int64_t truncated(double value);
// Takes a step for each item and character in the value, as comparing it might.
void weigh(const Object& value, Steps& steps);

// clang-format off
enum class Operator : uint8_t {
  add, subtract, multiply, divide, floor_divide, modulo, power,
  shift_left, shift_right, bit_and, bit_or, bit_xor, index,
  equal, not_equal, less, less_equal, greater, greater_equal, in, not_in,
};
// clang-format on

// Throws InputError for operands of the wrong types, and Undefined.
Object apply(Operator op, const Object& a, const Object& b, Steps& steps);

// The functions that an expression may call. Null for any other name.
using Function = Object (*)(std::span<const Object> arguments, Steps& steps);
struct Builtin {
  std::string_view name;
  size_t fewest;  // Arguments.
  size_t most;
  Function call;
};
const Builtin* builtin_named(std::string_view name);

}  // namespace kerntune::python
