#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "tuner/base/printable.h"
#include "tuner/python/node.h"

namespace kerntune::python {
namespace {

using Kind = Node::Kind;

// Of operators and brackets, so that a tree can be walked by recursion.
constexpr int kMaxDepth = 200;

struct Symbol {
  std::string_view text;
  Operator op;
  int level;  // Higher binds tighter, and 0 compares.
};
constexpr int kTightestLevel = 6;
// clang-format off
constexpr std::array<Symbol, 18> kSymbols{{
    {"==", Operator::equal, 0}, {"!=", Operator::not_equal, 0}, {"in", Operator::in, 0},
    {"<", Operator::less, 0}, {"<=", Operator::less_equal, 0},
    {">", Operator::greater, 0}, {">=", Operator::greater_equal, 0},
    {"|", Operator::bit_or, 1}, {"^", Operator::bit_xor, 2}, {"&", Operator::bit_and, 3},
    {"<<", Operator::shift_left, 4}, {">>", Operator::shift_right, 4},
    {"+", Operator::add, 5}, {"-", Operator::subtract, 5},
    {"*", Operator::multiply, 6}, {"/", Operator::divide, 6},
    {"//", Operator::floor_divide, 6}, {"%", Operator::modulo, 6},
}};
// clang-format on
constexpr std::array<std::string_view, 10> kPairs{
    "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"};
constexpr std::array<std::string_view, 3> kModules{"math", "np", "numpy"};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_character(char c) { return is_digit(c) || is_identifier({&c, 1}); }

size_t token_length(std::string_view text) {
  const char first = text[0];
  size_t end = 1;
  const bool is_number = is_digit(first) || (first == '.' && text.size() > 1 && is_digit(text[1]));
  if (first == '\'' || first == '"') {
    while (end < text.size() && text[end] != first) end += text[end] == '\\' ? 2 : 1;
    if (end >= text.size()) throw InputError("a closing quote is missing");
    return end + 1;
  }
  if (!is_number && !is_word_character(first)) {
    return std::ranges::count(kPairs, text.substr(0, 2)) > 0 ? 2 : first_character(text).bytes;
  }
  for (; end < text.size(); ++end) {
    const bool signs_exponent = (text[end] == '-' || text[end] == '+') &&
                                (text[end - 1] | ' ') == 'e' && (text[1] | ' ') != 'x';
    if (!is_word_character(text[end]) && !(is_number && (text[end] == '.' || signs_exponent)))
      break;
  }
  return end;
}

Object number_of(std::string_view token) {
  std::string digits(token);
  std::erase(digits, '_');
  const char* end = digits.data() + digits.size();
  const size_t prefix = digits.size() > 2 && digits[0] == '0'
                            ? std::string_view("box").find(static_cast<char>(digits[1] | ' '))
                            : std::string::npos;
  const bool has_prefix = prefix != std::string::npos;
  int64_t whole = 0;
  const auto [stop, fault] = std::from_chars(&digits[has_prefix ? 2 : 0], end, whole,
                                             has_prefix ? std::array{2, 8, 16}[prefix] : 10);
  if (stop == end && fault == std::errc()) return {whole};
  if (stop == end) throw InputError("an integer needs more than 64 bits");
  double real = 0;
  const auto parsed = std::from_chars(digits.data(), end, real);
  if (parsed.ptr == end && parsed.ec == std::errc()) return {real};
  throw InputError(fmt::format("{:.40} is not a number", token));
}

Object string_of(std::string_view token) {
  std::string text;
  for (size_t at = 1; at + 1 < token.size(); ++at) {
    const size_t escape =
        token[at] == '\\' ? std::string_view("nt\\'\"").find(token[at + 1]) : std::string::npos;
    text += escape == std::string::npos ? token[at] : "\n\t\\'\""[escape];
    at += escape == std::string::npos ? 0 : 1;
  }
  return make_text(std::move(text));
}

template <typename... Nodes>
std::vector<Node> nodes(Nodes... each) {
  std::vector<Node> all;
  (all.push_back(std::move(each)), ...);
  return all;
}

class Parser {
 public:
  Parser(std::string_view text, const Names& names, Steps& steps) : names_(names), steps_(steps) {
    std::vector<size_t> open;
    for (size_t at = 0; (at = text.find_first_not_of(" \t\r\n", at)) != std::string::npos;) {
      steps.take();
      const std::string_view token = text.substr(at, token_length(text.substr(at)));
      if (token == "for" && !open.empty()) first_loop_.emplace(open.back(), tokens_.size());
      if (token == "(" || token == "[" || token == "{") open.push_back(tokens_.size());
      if ((token == ")" || token == "]" || token == "}") && !open.empty()) open.pop_back();
      tokens_.push_back(token);
      at += token.size();
    }
    tokens_.emplace_back();
  }

  Node whole() { return items_until("", /*is_list=*/false); }

 private:
  // Counts the parser's own recursion.
  class Level {
   public:
    explicit Level(int& depth) : depth_(depth) { check_depth(++depth_); }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --depth_; }

   private:
    int& depth_;
  };

  static void check_depth(int depth) {
    if (depth <= kMaxDepth) return;
    throw InputError(fmt::format("it nests deeper than the limit of {}", kMaxDepth));
  }

  std::string_view peek() const { return tokens_[std::min(next_, tokens_.size() - 1)]; }
  bool take(std::string_view token) {
    if (peek() != token) return false;
    ++next_;
    return true;
  }
  void expect(std::string_view token) {
    if (!take(token)) fail(token.empty() ? "an operator" : fmt::format("'{}'", token));
  }
  [[noreturn]] void fail(const std::string& wanted) const {
    const std::string_view found = peek();
    if (found.empty()) throw InputError("it ends where it needs " + wanted);
    const bool is_c = found == "&&" || found == "||" || found == "!" || found == "?";
    throw InputError(fmt::format("expected {}, found '{}'{}", wanted,
                                 printable(found.substr(0, 40)),
                                 is_c ? "; Python writes and, or, not, and 'a if c else b'" : ""));
  }

  // Completes a node, and works it out now if it is constant.
  Node make(Node node) {
    bool is_constant = node.kind < Kind::loop;
    for (const Node& child : node.children) {
      node.variables |= child.variables;
      node.depth = std::max(node.depth, child.depth + 1);
      is_constant &= child.kind == Kind::constant;
    }
    check_depth(node.depth);
    return is_constant ? folded(std::move(node)) : std::move(node);
  }

  Node folded(Node node) {
    try {
      return {.constant = evaluate(node, {}, steps_), .depth = node.depth};
    } catch (const Undefined&) {
      return node;  // It may never be reached.
    }
  }

  Node binary(Operator op, Node left, Node right) {
    return make({Kind::binary, nodes(std::move(left), std::move(right)), {op}});
  }

  Node expression() {
    const Level level(depth_);
    Node value = logic(Kind::disjunction);
    if (!take("if")) return value;
    Node condition = logic(Kind::disjunction);
    expect("else");
    return make({Kind::choice, nodes(std::move(condition), std::move(value), expression())});
  }

  Node logic(Kind kind) {
    const bool is_or = kind == Kind::disjunction;
    std::vector<Node> operands;
    do {
      operands.push_back(is_or ? logic(Kind::conjunction) : negation());
    } while (take(is_or ? "or" : "and"));
    return operands.size() == 1 ? std::move(operands[0]) : make({kind, std::move(operands)});
  }

  Node negation() {
    if (!take("not")) return comparison();
    const Level level(depth_);
    return make({Kind::negation, nodes(negation())});
  }

  std::optional<Operator> take_operator(int level) {
    if (level == 0 && take("not")) {
      expect("in");
      return Operator::not_in;
    }
    for (const Symbol& symbol : kSymbols) {
      if (symbol.level == level && take(symbol.text)) return symbol.op;
    }
    return std::nullopt;
  }

  Node comparison() {
    Node chain{Kind::comparison, nodes(arithmetic(1))};
    while (const std::optional<Operator> op = take_operator(0)) {
      chain.operators.push_back(*op);
      chain.children.push_back(arithmetic(1));
    }
    return chain.operators.empty() ? std::move(chain.children[0]) : make(std::move(chain));
  }

  Node arithmetic(int level) {
    if (level > kTightestLevel) return unary();
    Node left = arithmetic(level + 1);
    while (const std::optional<Operator> op = take_operator(level)) {
      left = binary(*op, std::move(left), arithmetic(level + 1));
    }
    return left;
  }

  Node unary() {
    const Level level(depth_);
    if (take("+")) return binary(Operator::add, {}, unary());
    if (take("-")) return binary(Operator::subtract, {}, unary());
    if (take("~")) return binary(Operator::bit_xor, {.constant = {int64_t{-1}}}, unary());
    Node base = atom();
    while (take("[")) base = binary(Operator::index, std::move(base), items_until("]", false));
    return take("**") ? binary(Operator::power, std::move(base), unary()) : std::move(base);
  }

  Node atom() {
    const std::string_view token = peek();
    if (take("(")) return items_until(")", /*is_list=*/false);
    if (take("[")) return items_until("]", /*is_list=*/true);
    if (take("{")) return braces();
    const bool is_string = token.starts_with('\'') || token.starts_with('"');
    const bool is_number =
        !token.empty() && (is_digit(token[0]) || token[0] == '.') && token != ".";
    if (!is_string && !is_number && !is_identifier(token)) fail("a value");
    ++next_;
    if (is_string || is_number)
      return {.constant = is_string ? string_of(token) : number_of(token)};
    return named(token);
  }

  Node named(std::string_view name) {
    if (std::ranges::count(kModules, name) > 0 && take(".")) {
      name = peek();
      ++next_;
      if (peek() != "(") fail("a call of one of its functions");
    }
    if (take("(")) return call(name);
    for (size_t slot = locals_.size(); slot-- > 0;) {
      if (locals_[slot] == name) return {.kind = Kind::local, .slot = slot};
    }
    const std::vector<std::string>& variables = names_.variables;
    if (const size_t slot = std::ranges::find(variables, name) - variables.begin();
        slot < variables.size()) {
      return {.kind = Kind::variable, .slot = slot, .variables = Variables().set(slot)};
    }
    if (const auto known = names_.constants.find(name); known != names_.constants.end()) {
      return {.constant = known->second};
    }
    if (name == "True" || name == "true") return {.constant = {true}};
    if (name == "False" || name == "false") return {.constant = {false}};
    throw InputError(fmt::format("unknown name '{:.80}'", name));
  }

  Node call(std::string_view name) {
    const Builtin* builtin = builtin_named(name);
    if (builtin == nullptr) {
      throw InputError(
          fmt::format("the function '{}' is not available", printable(name.substr(0, 80))));
    }
    std::vector<Node> arguments = starts_loop() ? nodes(comprehension(")")) : sequence(")");
    if (arguments.size() < builtin->fewest || arguments.size() > builtin->most) {
      throw InputError(fmt::format("{}() does not take {} arguments", name, arguments.size()));
    }
    return make({.kind = Kind::call, .children = std::move(arguments), .function = builtin->call});
  }

  std::vector<Node> sequence(std::string_view closer) {
    std::vector<Node> items;
    while (!take(closer)) {
      items.push_back(expression());
      if (take(",")) continue;
      expect(closer);
      break;
    }
    return items;
  }

  // Unless it `is_list`, a single item without a comma stands for itself.
  Node items_until(std::string_view closer, bool is_list) {
    if (!closer.empty() && starts_loop()) return comprehension(closer);
    if (closer.empty() && peek().empty()) fail("a value");
    std::vector<Node> items = sequence(closer);
    if (!is_list && items.size() == 1 && tokens_[next_ - 2] != ",") return std::move(items[0]);
    return make({Kind::list, std::move(items)});
  }

  Node braces() {
    const Function as_set = builtin_named("set")->call;
    if (starts_loop()) {
      return make({.kind = Kind::call, .children = nodes(comprehension("}")), .function = as_set});
    }
    std::vector<Node> flat;
    while (!take("}")) {
      flat.push_back(expression());
      flat.push_back(take(":") ? expression() : Node{});
      if (peek() != "}") expect(",");
    }
    return make({Kind::dict, std::move(flat)});
  }

  // Whether the bracket that was just taken holds a comprehension.
  bool starts_loop() const { return first_loop_.contains(next_ - 1); }

  // Its item is written first, but uses the names that its clauses bind.
  Node comprehension(std::string_view closer) {
    const size_t item = next_;
    next_ = first_loop_.at(item - 1);
    Node loop = clause(item, closer);
    return locals_.empty() && loop.variables.none() ? folded(std::move(loop)) : std::move(loop);
  }

  Node clause(size_t item, std::string_view closer) {
    const Level level(depth_);
    if (take("if")) {
      Node condition = logic(Kind::disjunction);
      return make({Kind::filter, nodes(std::move(condition), clause(item, closer))});
    }
    if (take("for")) {
      const std::string_view name = peek();
      if (!is_identifier(name)) fail("a name");
      ++next_;
      expect("in");
      Node list = logic(Kind::disjunction);
      locals_.push_back(name);
      Node body = clause(item, closer);
      locals_.pop_back();
      return make({Kind::loop, nodes(std::move(list), std::move(body))});
    }
    expect(closer);
    const size_t end = std::exchange(next_, item);
    Node value = expression();
    expect("for");
    next_ = end;
    return make({Kind::item, nodes(std::move(value))});
  }

  const Names& names_;
  Steps& steps_;
  std::vector<std::string_view> tokens_;  // The last is empty.
  std::map<size_t, size_t> first_loop_;   // From an opening bracket to the first `for` in it.
  size_t next_ = 0;
  std::vector<std::string_view> locals_;
  int depth_ = 0;
};

}  // namespace

Node parse(std::string_view text, const Names& names, Steps& steps) {
  return Parser(text, names, steps).whole();
}

}  // namespace kerntune::python
