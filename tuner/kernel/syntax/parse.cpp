#include "tuner/kernel/syntax/parse.h"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "tuner/kernel/builder.h"
#include "tuner/kernel/syntax/expression_parser.h"
#include "tuner/kernel/syntax/lexer.h"
#include "tuner/kernel/syntax/source_text.h"
#include "tuner/kernel/vocabulary.h"

namespace kerntune {
namespace {

void skip_line_end(Lexer& lexer) {
  if (lexer.peek().kind == TokenKind::line_end) lexer.take();
}

// Parses the braces of one kernel, and the lines between them.
class KernelParser {
 public:
  KernelParser(Lexer& lexer, const Token& name, const SizeOverrides& overrides)
      : lexer_(lexer), name_(name), overrides_(overrides), builder_(name.text) {}

  Kernel parse() {
    skip_line_end(lexer_);
    const Token open = lexer_.expect("{", "after the kernel's name");
    while (!at_end()) {
      parse_line();
      if (!at_end() && lexer_.peek().kind != TokenKind::line_end) {
        lexer_.fail_expected("the end of the line");
      }
      skip_line_end(lexer_);
    }
    lexer_.expect_closing(open);
    const auto finish = [&] { return builder_.finish(); };
    return located(lexer_.source(), name_.offset, finish, tensor_offsets_);
  }

 private:
  bool at_end() const {
    return lexer_.at("}") || lexer_.at("kernel") || lexer_.peek().kind == TokenKind::file_end;
  }

  ExpressionParser expressions() { return {lexer_, builder_}; }

  void parse_line() {
    const Token first = lexer_.peek();
    if (lexer_.accept("size")) return parse_sizes();
    if (lexer_.accept("repeat")) return parse_repeat(first);
    if (const std::optional<TensorRole> role = role_named(first.text)) return parse_tensor(*role);
    if (first.kind == TokenKind::name) return expressions().parse_statement();
    if (binary_operator_named(first.text) && !lexer_.at("//")) {
      lexer_.fail(first, "a line cannot start with an operator; end the line above with it");
    }
    lexer_.fail_expected("size, repeat, in, out, inout, tmp or a statement");
  }

  void parse_sizes() {
    do {
      const Token name = lexer_.expect_name("a size's name");
      if (name.text == "likely" && lexer_.at("("))
        lexer_.fail(name, "'likely' follows its range, with no comma");
      lexer_.expect("=", "and the size's value");
      const bool is_range = lexer_.at("range") && expressions().second_token_is("(");
      const RunTimeSize range = is_range ? parse_size_range(name) : RunTimeSize{};
      const NodeId value = is_range ? -1 : expressions().parse_size("a size");
      located(lexer_.source(), name.offset, [&] {
        if (const auto set = overrides_.find(name.text); set != overrides_.end()) {
          if (is_range) builder_.allow_zero_divisors();
          return builder_.add_size(name.text, builder_.integer(set->second));
        }
        is_range ? builder_.add_run_time_size(range) : builder_.add_size(name.text, value);
      });
    } while (lexer_.accept(","));
  }

  // range(1, 2048) likely(128, 512)
  RunTimeSize parse_size_range(const Token& name) {
    const Token word = lexer_.peek();
    const std::vector<int64_t> ends = parse_integers("a range's end");
    if (ends.size() != 2)
      lexer_.fail(word, "a range has two ends, both included, as in range(1, 2048)");
    return {std::string(name.text),
            {ends[0], ends[1]},
            lexer_.at("likely") ? parse_integers("a likely size") : std::vector<int64_t>{}};
  }

  // A word, and then a list in brackets.
  std::vector<int64_t> parse_integers(std::string_view what) {
    lexer_.take();
    const Token open = lexer_.expect("(", "and a list of integers");
    std::vector<int64_t> values;
    while (!lexer_.at(")")) {
      values.push_back(expressions().parse_integer_constant(what));
      if (!lexer_.accept(",")) break;
    }
    lexer_.expect_closing(open);
    return values;
  }

  void parse_repeat(const Token& keyword) {
    if (std::exchange(has_repeat_, true)) lexer_.fail(keyword, "repeat is given twice");
    const size_t offset = lexer_.peek().offset;
    const int64_t repeat = expressions().parse_integer_constant("repeat");
    located(lexer_.source(), offset, [&] { builder_.set_repeat(repeat); });
  }

  void parse_tensor(TensorRole role) {
    lexer_.take();
    const Token name = lexer_.expect_name("a tensor's name");
    if (name.text.starts_with("const") && lexer_.peek().kind == TokenKind::name)
      lexer_.fail(name, kConstantGoesLast);
    lexer_.expect(":", "and the tensor's type");
    const std::optional<DType> type = dtype_named(lexer_.peek().text);
    if (!type)
      lexer_.fail_expected("a type (f64, f32, f16, bf16, i64, i32, i16, i8, u32, u16, u8 or bool)");
    lexer_.take();

    const Token open = lexer_.expect("[", "and the dimensions, or '[]' for a scalar");
    std::vector<Length> shape;
    std::vector<size_t> offsets;
    while (!lexer_.at("]")) {
      offsets.push_back(lexer_.peek().offset);
      shape.push_back(expressions().parse_length("a dimension"));
      if (!lexer_.accept(",")) break;
    }
    lexer_.expect_closing(open);
    const auto add = [&] { return builder_.add_tensor(name.text, role, *type, shape); };
    const TensorId tensor = located(lexer_.source(), name.offset, add, offsets);
    tensor_offsets_.push_back(name.offset);
    const bool is_constant = accept_constant(tensor);
    if (lexer_.at("range")) parse_range(tensor);
    if (!is_constant) accept_constant(tensor);
  }

  bool accept_constant(TensorId tensor) {
    const size_t offset = lexer_.peek().offset;
    if (lexer_.at("const")) lexer_.fail(lexer_.peek(), "write 'constant' in full");
    if (!lexer_.accept("constant")) return false;
    located(lexer_.source(), offset, [&] { builder_.set_constant(tensor); });
    return true;
  }

  void parse_range(TensorId tensor) {
    const Token word = lexer_.take();
    const Token open = lexer_.expect("(", "after 'range'");
    ValueRange range;
    range.low = expressions().parse_real_constant("a range's end");
    lexer_.expect(",", "and the range's upper end");
    range.high = expressions().parse_real_constant("a range's end");
    lexer_.expect_closing(open);
    located(lexer_.source(), word.offset, [&] { builder_.set_range(tensor, range); });
  }

  Lexer& lexer_;
  Token name_;
  const SizeOverrides& overrides_;
  KernelBuilder builder_;
  std::vector<size_t> tensor_offsets_;  // By TensorId.
  bool has_repeat_ = false;
};

}  // namespace

std::vector<Kernel> parse_kernels(std::string_view text, std::string_view file_name,
                                  const SizeOverrides& sizes) {
  const SourceText source(text, file_name);
  Lexer lexer(source);
  std::vector<Kernel> kernels;
  std::map<std::string_view, size_t> name_offsets;
  do {
    lexer.expect("kernel", "to start a kernel");
    const Token name = lexer.expect_name("the kernel's name");
    if (const auto [first, is_new] = name_offsets.emplace(name.text, name.offset); !is_new) {
      lexer.fail(name, fmt::format("a kernel named '{}' is already on line {}", name.text,
                                   source.line_at(first->second)));
    }
    kernels.push_back(KernelParser(lexer, name, sizes).parse());
    skip_line_end(lexer);
  } while (lexer.peek().kind != TokenKind::file_end);
  return kernels;
}

}  // namespace kerntune
