// Python's expressions, in which T1 files and Kernel Tuner scripts give values, conditions and
// launch sizes. They are interpreted here and never handed to Python: there are no statements,
// attributes or imports, only the functions of builtins.cpp can be called, and all work is counted
// against a limit of Steps.
#pragma once

#include <bitset>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tuner/python/object.h"

namespace kerntune::python {

inline constexpr size_t kMaxVariables = 128;
using Variables = std::bitset<kMaxVariables>;

// What an expression may name.
struct Names {
  std::vector<std::string> variables;
  std::map<std::string, Object, std::less<>> constants{};
};

// The numbers between two ends, both included.
struct Bounds {
  double low = 0;
  double high = 0;
};

// Values for some variables, and what is known of the others.
struct Partial {
  std::span<const Object> values;
  Variables known;
  std::span<const std::optional<Bounds>> bounds;  // Empty for one that may be no number.
};

struct Node;

// An immutable value.
class Expression {
 public:
  // Fit only to be assigned to.
  Expression() = default;
  // Works out its constant parts. Throws InputError, which quotes the text.
  Expression(std::string text, const Names& names, Steps& steps);

  const std::string& text() const { return text_; }
  // Those that it reads.
  Variables variables() const;

  // `values` are by variable. Throws InputError or Undefined, which quote the text.
  Object evaluate(std::span<const Object> values, Steps& steps) const;
  // False only if no values for the other variables make it true. It is exact once all are known,
  // and what is Undefined is not true. Throws any other InputError.
  bool may_hold(const Partial& partial, Steps& steps) const;

 private:
  std::string text_;
  std::shared_ptr<const Node> root_;
};

// Whether the text is a name in both Python and C.
bool is_identifier(std::string_view text);

}  // namespace kerntune::python
