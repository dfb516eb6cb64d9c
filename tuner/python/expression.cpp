#include "tuner/python/expression.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/base/printable.h"
#include "tuner/python/node.h"

namespace kerntune::python {
namespace {

constexpr size_t kMostQuotedBytes = 120;
// Throwing takes about as long as so many operations.
constexpr int64_t kStepsOfAnException = 200;

class Evaluator {
 public:
  Evaluator(std::span<const Object> values, Steps& steps) : values_(values), steps_(steps) {}

  Object value_of(const Node& node) {
    steps_.take();
    const std::vector<Node>& children = node.children;
    switch (node.kind) {
      case Node::Kind::constant: return node.constant;
      case Node::Kind::variable: return values_[node.slot];
      case Node::Kind::local: return locals_[node.slot];
      case Node::Kind::binary: {
        const Object left = value_of(children[0]);
        return apply(node.operators[0], left, value_of(children[1]), steps_);
      }
      case Node::Kind::comparison: return {chain_holds(node)};
      case Node::Kind::negation: return {!value_of(children[0]).truth()};
      case Node::Kind::conjunction: return first_that_is(false, children);
      case Node::Kind::disjunction: return first_that_is(true, children);
      case Node::Kind::choice: return value_of(children[value_of(children[0]).truth() ? 1 : 2]);
      case Node::Kind::call: return node.function(values_of(children), steps_);
      case Node::Kind::list: return make_list(values_of(children));
      case Node::Kind::dict: return dict_of(values_of(children));
      default: {
        Items items;
        collect(node, items);
        return make_list(std::move(items));
      }
    }
  }

 private:
  Items values_of(const std::vector<Node>& nodes) {
    Items items;
    items.reserve(nodes.size());
    for (const Node& node : nodes) items.push_back(value_of(node));
    return items;
  }

  bool chain_holds(const Node& node) {
    Object left = value_of(node.children[0]);
    for (size_t i = 0; i < node.operators.size(); ++i) {
      Object right = value_of(node.children[i + 1]);
      if (!apply(node.operators[i], left, right, steps_).truth()) return false;
      left = std::move(right);
    }
    return true;
  }

  // Or else the last.
  Object first_that_is(bool truth, const std::vector<Node>& nodes) {
    Object value;
    for (const Node& node : nodes) {
      value = value_of(node);
      if (value.truth() == truth) break;
    }
    return value;
  }

  Object dict_of(const Items& flat) {
    Entries entries;
    for (size_t i = 0; i < flat.size(); i += 2) {
      weigh(flat[i], steps_);
      entries.insert_or_assign(flat[i], flat[i + 1]);
    }
    return {std::make_shared<const Entries>(std::move(entries))};
  }

  void collect(const Node& clause, Items& items) {
    Object first = value_of(clause.children[0]);
    if (clause.kind == Node::Kind::item) return items.push_back(std::move(first));
    if (clause.kind == Node::Kind::filter) {
      if (first.truth()) collect(clause.children[1], items);
      return;
    }
    const Object::List list = first.items(steps_);
    for (const Object& item : *list) {
      locals_.push_back(item);
      collect(clause.children[1], items);
      locals_.pop_back();
    }
  }

  std::span<const Object> values_;
  Steps& steps_;
  Items locals_;
};

std::string with_quote(std::string_view text, const InputError& error) {
  return fmt::format("in \"{}{}\": {}", printable(text.substr(0, kMostQuotedBytes)),
                     text.size() > kMostQuotedBytes ? "..." : "", error.what());
}

}  // namespace

Object evaluate(const Node& node, std::span<const Object> values, Steps& steps) {
  return Evaluator(values, steps).value_of(node);
}

Expression::Expression(std::string text, const Names& names, Steps& steps)
    : text_(std::move(text)) {
  try {
    root_ = std::make_shared<const Node>(parse(text_, names, steps));
  } catch (const InputError& error) {
    throw InputError(with_quote(text_, error));
  }
}

Variables Expression::variables() const { return root_->variables; }

Object Expression::evaluate(std::span<const Object> values, Steps& steps) const try {
  return python::evaluate(*root_, values, steps);
} catch (const Undefined& error) {
  throw Undefined(with_quote(text_, error));
} catch (const InputError& error) {
  throw InputError(with_quote(text_, error));
}

bool Expression::may_hold(const Partial& partial, Steps& steps) const try {
  if ((variables() & ~partial.known).none()) {
    return python::evaluate(*root_, partial.values, steps).truth();
  }
  const std::optional<Bounds> bounds = bounds_of(*root_, partial, steps);
  return !bounds || bounds->low != 0 || bounds->high != 0;
} catch (const Undefined&) {
  steps.take(kStepsOfAnException);
  return false;
} catch (const InputError& error) {
  throw InputError(with_quote(text_, error));
}

bool is_identifier(std::string_view text) {
  const auto fits = [](unsigned char c) { return c == '_' || (c < 128 && std::isalnum(c) != 0); };
  return !text.empty() && std::ranges::all_of(text, fits) && std::isdigit(text[0]) == 0;
}

}  // namespace kerntune::python
