#include "tuner/kernel/syntax/expression_parser.h"

#include <fmt/format.h>

#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "tuner/base/lists.h"
#include "tuner/kernel/limits.h"

namespace kerntune {
namespace {

template <typename Number>
std::optional<Number> to_number(std::string_view text, auto... base) {
  Number value{};
  if (std::from_chars(text.data(), text.data() + text.size(), value, base...).ec != std::errc{}) {
    return std::nullopt;
  }
  return value;
}

bool is_number(const Token& token) {
  return token.kind == TokenKind::integer || token.kind == TokenKind::real;
}

}  // namespace

void ExpressionParser::parse_statement() {
  const Token name = lexer_.take();
  if (name.text.starts_with("const") && lexer_.at("in")) fail_at(name, kConstantGoesLast);
  if (lexer_.peek().kind == TokenKind::name && !builder_.tensor_named(name.text)) {
    fail_at(name, "a declaration starts with size, in, out, inout or tmp, not '{0}'");
  }
  const TensorId target = tensor_named(name);
  const Token open = lexer_.expect("[", "and the axes of the element being written");
  std::vector<Token> axis_names;
  while (!lexer_.at("]")) {
    axis_names.push_back(lexer_.expect_name("an axis name (a statement writes a whole tensor)"));
    if (lexer_.at("["))
      lexer_.fail(axis_names.back(),
                  "a statement writes a whole tensor; to scatter, write Y[r] = sum(i < N: "
                  "where(I[i] == r, X[i], 0))");
    if (!lexer_.accept(",") || std::ssize(axis_names) > kMaxRank) break;
  }
  lexer_.expect_closing(open);
  located(lexer_.source(), name.offset, [&] { builder_.check_rank(target, axis_names.size()); });
  std::vector<AxisId> axes(axis_names.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Tensor& written = builder_.tensor(target);
    axes[i] = declare_axis(axis_names[i], {written.shape[i], written.length(i)});
  }
  lexer_.expect("=", "and the element's value");
  const NodeId value = parse().id;
  try {
    builder_.define(target, std::move(axes), value);
  } catch (const BuildError& error) {
    const auto read = load_offsets_.find(error.index());
    lexer_.source().fail(read != load_offsets_.end() ? read->second : name.offset, error.what());
  } catch (const InputError& error) {
    lexer_.fail(name, error.what());
  }
}

NodeId ExpressionParser::parse_size(std::string_view what) {
  const Token start = lexer_.peek();
  const int wrapped_before = builder_.wrapped_folds();
  const NodeId id = parse(Precedence::bit_or).id;
  if (is_float(builder_.node(id).type) && builder_.node(id).op != Op::load) {
    lexer_.fail(start, fmt::format("{} must be an integer{}", what,
                                   start.text == "inf" ? "" : "; divide with //"));
  }
  if (!builder_.is_size(id)) {
    lexer_.fail(start, fmt::format("{} must be a constant, made of integers and sizes", what));
  }
  if (builder_.wrapped_folds() != wrapped_before) {
    lexer_.fail(start, fmt::format("{} overflows its integer type", what));
  }
  return id;
}

Length ExpressionParser::parse_length(std::string_view what) {
  const size_t offset = lexer_.peek().offset;
  const NodeId id = parse_size(what);
  return located(lexer_.source(), offset, [&] { return builder_.length_of(id); });
}

int64_t ExpressionParser::parse_integer_constant(std::string_view what) {
  const Token start = lexer_.peek();
  const Node& value = builder_.node(parse_size(what));
  if (value.op != Op::literal)
    lexer_.fail(start, fmt::format("{} cannot hold a run-time size", what));
  return value.integer;
}

double ExpressionParser::parse_real_constant(std::string_view what) {
  const Token start = lexer_.peek();
  const Node& value = builder_.node(parse(Precedence::bit_or).id);
  if (value.op != Op::literal) {
    lexer_.fail(start, fmt::format("{} must be a constant, made of numbers and fixed sizes", what));
  }
  return is_float(value.type) ? value.real : static_cast<double>(value.integer);
}

ExpressionParser::Operand ExpressionParser::parse(Precedence loosest) {
  if (++nesting_ > kMaxNesting) {
    lexer_.fail(lexer_.peek(), "the expression nests deeper than the limit of " +
                                   std::to_string(kMaxNesting) + " brackets and operators");
  }
  Operand left = parse_prefixed(loosest);
  std::optional<Operand> chained;  // The right side of the comparison just parsed.
  while (true) {
    const std::optional<Op> op = binary_operator_named(lexer_.peek().text);
    if (!op || precedence_of(*op) < loosest) break;
    const Token token = lexer_.take();
    const Operand right = parse(tighter_than(precedence_of(*op)));
    if (chained && is_comparison(*op)) {
      const Operand link{apply(token, *op, {*chained, right}), chained->offset};
      left.id = apply(token, Op::logical_and, {left, link});
    } else {
      left.id = apply(token, *op, {left, right});
    }
    chained = is_comparison(*op) ? std::optional(right) : std::nullopt;
  }
  --nesting_;
  return left;
}

ExpressionParser::Operand ExpressionParser::parse_prefixed(Precedence loosest) {
  const Token token = lexer_.peek();
  if (loosest <= Precedence::negation && lexer_.accept("not")) {
    return {apply(token, Op::logical_not, {parse(Precedence::negation)}), token.offset};
  }
  if (lexer_.accept("+")) return {parse(Precedence::sign).id, token.offset};
  if (lexer_.accept("~")) {
    const NodeId value = parse(Precedence::sign).id;
    return {located(lexer_.source(), token.offset, [&] { return builder_.invert(value); }),
            token.offset};
  }
  if (!lexer_.accept("-")) return {parse_primary(), token.offset};
  // The smallest i64 has no positive counterpart, so the sign is read with the digits.
  if (is_number(lexer_.peek())) return {parse_number(true), token.offset};
  return {apply(token, Op::neg, {parse(Precedence::sign)}), token.offset};
}

NodeId ExpressionParser::parse_primary() {
  if (is_number(lexer_.peek()) || lexer_.at("inf")) return parse_number(false);
  if (lexer_.at("(")) return parse_bracketed();
  const Token name = lexer_.expect_name("a value");
  if (lexer_.at("(")) return parse_call(name);
  if (lexer_.at("[")) return parse_load(name);
  return value_named(name);
}

NodeId ExpressionParser::parse_number(bool negative) {
  const Token token = lexer_.take();
  const std::string text = (negative ? "-" : "") + std::string(token.text);
  if (token.kind == TokenKind::integer) {
    const size_t x = text.find_first_of("xX");
    const std::optional<int64_t> value =
        x == std::string::npos ? to_number<int64_t>(text)
                               : to_number<int64_t>(std::string(text).erase(x, 1), 16);
    if (!value) lexer_.fail(token, "the integer does not fit i64; add '.0' for a float");
    return located(lexer_.source(), token.offset, [&] { return builder_.integer(*value); });
  }
  const std::optional<double> value = to_number<double>(text);
  if (!value) lexer_.fail(token, "the number is too large or too small for f64");
  return located(lexer_.source(), token.offset, [&] { return builder_.real(*value); });
}

NodeId ExpressionParser::parse_bracketed() {
  const Token open = lexer_.take();
  std::optional<Token> name;
  if (second_token_is(":=")) {
    name = lexer_.expect_name("a name before ':='");
    lexer_.take();
  }
  const NodeId value = parse().id;
  lexer_.expect_closing(open);
  if (name) declare(*name, value);
  return value;
}

NodeId ExpressionParser::parse_call(const Token& name) {
  if (name.text == "bitcast") return parse_bitcast(name);
  const std::optional<Op> op = function_named(name.text);
  const std::optional<DType> type = dtype_named(name.text);
  if (!op && !type) {
    if (builder_.tensor_named(name.text)) fail_at(name, "'{0}' is a tensor; read it as {0}[...]");
    fail_at(name, "unknown function '{0}'; there are " + function_names());
  }
  const Token open = lexer_.take();
  if (op && is_reduction(*op)) return parse_reduction(name, *op, open);
  const std::vector<Operand> operands = parse_list();
  lexer_.expect_closing(open);
  if (op) return apply(name, *op, operands);
  if (!type || operands.size() != 1) fail_at(name, "a cast to {0} takes 1 operand");
  last_cast_ = {name.offset, lexer_.peek().offset, *type};
  return located(lexer_.source(), name.offset,
                 [&] { return builder_.cast(operands[0].id, *type); });
}

NodeId ExpressionParser::parse_bitcast(const Token& name) {
  const Token open = lexer_.take();
  const Operand operand = parse();
  // A cast that changes no value leaves no node, and may still change the size.
  const bool is_cast = last_cast_.begin == operand.offset && last_cast_.end == lexer_.peek().offset;
  const DType from = is_cast ? last_cast_.type : builder_.stored_type(operand.id);
  lexer_.expect(",", "and a type, as in bitcast(x, u16)");
  const std::optional<DType> to = dtype_named(lexer_.peek().text);
  if (!to || to == DType::boolean) lexer_.fail_expected("an integer or float type");
  lexer_.take();
  lexer_.expect_closing(open);
  const DType type = to.value_or(from);
  const bool is_bare_integer =
      !is_cast && builder_.node(operand.id).op == Op::literal && !is_float(from);
  if (bytes_of(from) != bytes_of(type) && !is_bare_integer) {
    lexer_.fail(name, fmt::format("bitcast keeps the size, but this is {} and not of {}'s {} bits; "
                                  "cast it first, as in bitcast(u16(x), f16)",
                                  name_of(from), name_of(type), 8 * bytes_of(type)));
  }
  last_cast_ = {name.offset, lexer_.peek().offset, type};
  return located(lexer_.source(), name.offset, [&] {
    const NodeId bits = is_float(from) ? builder_.to_bits(operand.id, from) : operand.id;
    if (is_float(type)) return builder_.from_bits(bits, type);
    return builder_.stored_type(bits) == type && !is_bare_integer ? bits
                                                                  : builder_.cast(bits, type);
  });
}

NodeId ExpressionParser::parse_reduction(const Token& name, Op op, const Token& open) {
  std::vector<AxisId> axes;
  std::vector<std::string_view> axis_names;
  do {
    if (lexer_.peek().kind != TokenKind::name || !second_token_is("<")) {
      const bool has_pairwise = axes.empty() && (op == Op::max || op == Op::min);
      fail_at(name, has_pairwise ? "'{0}' reduces over axes, as in {0}(k < K: ...); for two "
                                   "values write {0}imum(a, b)"
                                 : "'{0}' reduces over axes, as in {0}(j < J, k < K: ...)");
    }
    const Token axis_name = lexer_.take();
    lexer_.take();
    axes.push_back(declare_axis(axis_name, parse_length("an extent")));
    axis_names.push_back(axis_name.text);
  } while (lexer_.accept(","));
  lexer_.expect(":", "and the term to reduce");
  const NodeId term = parse().id;
  lexer_.expect_closing(open);
  for (const std::string_view axis_name : axis_names) locals_.erase(axis_name);
  return located(lexer_.source(), name.offset, [&] { return builder_.reduce(op, axes, term); });
}

NodeId ExpressionParser::parse_load(const Token& name) {
  const TensorId tensor = tensor_named(name);
  const Token open = lexer_.take();
  std::vector<Operand> operands = parse_list();
  const std::vector<NodeId> indices = mapped(operands, &Operand::id);
  std::optional<NodeId> otherwise;
  if (lexer_.accept("else")) otherwise = operands.emplace_back(parse()).id;
  if (otherwise && lexer_.at(",")) fail_at(lexer_.peek(), "'else' goes after the last index");
  lexer_.expect_closing(open);
  if (lexer_.at("[")) fail_at(lexer_.peek(), "indices share one pair of brackets, as in X[i, j]");
  const auto step = [&] { return builder_.load(tensor, indices, otherwise); };
  const NodeId id = located(lexer_.source(), name.offset, step, mapped(operands, &Operand::offset));
  load_offsets_.emplace(id, name.offset);
  return id;
}

std::vector<ExpressionParser::Operand> ExpressionParser::parse_list() {
  std::vector<Operand> operands;
  while (!lexer_.at(")") && !lexer_.at("]") && !lexer_.at("else")) {
    operands.push_back(parse());
    if (!lexer_.accept(",")) break;
  }
  return operands;
}

NodeId ExpressionParser::apply(const Token& token, Op op, const std::vector<Operand>& operands) {
  const auto step = [&] { return builder_.apply(op, mapped(operands, &Operand::id)); };
  return located(lexer_.source(), token.offset, step, mapped(operands, &Operand::offset));
}

NodeId ExpressionParser::value_named(const Token& name) {
  if (const auto local = locals_.find(name.text); local != locals_.end()) return local->second;
  if (const std::optional<NodeId> size = builder_.size_named(name.text)) return *size;
  if (const std::optional<TensorId> tensor = builder_.tensor_named(name.text)) {
    fail_at(name, builder_.tensor(*tensor).shape.empty()
                      ? "'{0}' is a tensor; read it as {0}[]"
                      : "'{0}' is a tensor; read it as {0}[...]");
  }
  const std::string_view before = std::string_view(lexer_.source().text()).substr(0, name.offset);
  if (before.substr(0, before.find_last_not_of(' ') + 1).ends_with("//")) {
    fail_at(name, "unknown name '{0}'; // divides, and a comment starts with #");
  }
  if (name.text == "bitcast" || dtype_named(name.text))
    fail_at(name, "'{0}' is not a value; a cast is written f16(x), and a bit cast bitcast(x, f16)");
  fail_at(name, "unknown name '{0}'; declare it as a size, or as an axis, as in sum({0} < 8: ...)");
}

TensorId ExpressionParser::tensor_named(const Token& name) const {
  if (const std::optional<TensorId> tensor = builder_.tensor_named(name.text)) return *tensor;
  fail_at(name, "unknown tensor '{0}'; declare it above with in, out, inout or tmp");
}

AxisId ExpressionParser::declare_axis(const Token& name, Length extent) {
  const SourceText& source = lexer_.source();
  const AxisId axis =
      located(source, name.offset, [&] { return builder_.add_axis(name.text, extent); });
  declare(name, located(source, name.offset, [&] { return builder_.axis(axis); }));
  return axis;
}

void ExpressionParser::declare(const Token& name, NodeId value) {
  located(lexer_.source(), name.offset, [&] { builder_.check_unused(name.text); });
  if (!locals_.emplace(name.text, value).second) {
    fail_at(name, "'{0}' already names an axis or a value here; choose another name");
  }
}

bool ExpressionParser::second_token_is(std::string_view text) const {
  Lexer ahead = lexer_;
  ahead.take();
  return ahead.at(text);
}

// `{0}` in `format` stands for the token's text.
void ExpressionParser::fail_at(const Token& token, std::string_view format) const {
  lexer_.fail(token, fmt::format(fmt::runtime(format), token.text));
}

}  // namespace kerntune
