// The tree of an Expression, and the three things that are done with one.
#pragma once

#include "tuner/python/expression.h"

namespace kerntune::python {

struct Node {
  enum class Kind : uint8_t {
    constant,
    variable,     // `slot` is its position in Names::variables.
    local,        // `slot` counts the loops around it, from the outermost.
    binary,       // With one operator.
    comparison,   // With an operator between each two children.
    negation,     // `not`
    conjunction,  // `and`
    disjunction,  // `or`
    choice,       // The condition, then the two values.
    call,
    list,
    dict,  // Keys and values in turn.
    // A comprehension is a `loop` whose body is another `loop`, a `filter` or the item.
    loop,    // What it goes through, then its body.
    filter,  // The condition, then its body.
    item,
  };

  Kind kind = Kind::constant;
  std::vector<Node> children{};
  std::vector<Operator> operators{};
  Object constant{};
  size_t slot = 0;
  Function function = nullptr;
  Variables variables{};
  int depth = 0;
};

Node parse(std::string_view text, const Names& names, Steps& steps);
Object evaluate(const Node& node, std::span<const Object> values, Steps& steps);
// Empty if nothing is known of its value. Throws Undefined only if it is so for all values.
std::optional<Bounds> bounds_of(const Node& node, const Partial& partial, Steps& steps);

}  // namespace kerntune::python
