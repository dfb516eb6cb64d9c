#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "tuner/kernel/builder.h"
#include "tuner/kernel/syntax/lexer.h"
#include "tuner/kernel/vocabulary.h"

namespace kerntune {

inline constexpr const char* kConstantGoesLast =
    "'constant' goes last, as in: in W: f32[8] constant";

// Runs `step`, a call on a KernelBuilder, and reports its error at `offset`, or at the entry of
// `operand_offsets` that the builder blames.
template <typename Step>
auto located(const SourceText& source, size_t offset, const Step& step,
             std::span<const size_t> operand_offsets = {}) {
  try {
    return step();
  } catch (const BuildError& error) {
    const bool has_offset = error.index() < std::ssize(operand_offsets);
    source.fail(has_offset ? operand_offsets[error.index()] : offset, error.what());
  } catch (const InputError& error) {
    source.fail(offset, error.what());
  }
}

// Parses the expressions of one line of a kernel into `builder`, and holds the names that are
// local to that line. Every failure is an InputError with a position.
class ExpressionParser {
 public:
  ExpressionParser(Lexer& lexer, KernelBuilder& builder) : lexer_(lexer), builder_(builder) {}

  // `Y[i, j] = value`
  void parse_statement();
  // `what` names the constant in errors: "a dimension".
  int64_t parse_integer_constant(std::string_view what);
  // These two may hold run-time sizes.
  NodeId parse_size(std::string_view what);
  Length parse_length(std::string_view what);
  double parse_real_constant(std::string_view what);
  bool second_token_is(std::string_view text) const;

 private:
  // A parsed expression and the offset where it starts.
  struct Operand {
    NodeId id = -1;
    size_t offset = 0;
  };

  // Takes operators that bind at least as tightly as `loosest`.
  Operand parse(Precedence loosest = Precedence::disjunction);
  Operand parse_prefixed(Precedence loosest);
  NodeId parse_primary();
  NodeId parse_number(bool negative);
  NodeId parse_bracketed();
  NodeId parse_call(const Token& name);
  NodeId parse_bitcast(const Token& name);
  NodeId parse_reduction(const Token& name, Op op, const Token& open);
  NodeId parse_load(const Token& name);
  std::vector<Operand> parse_list();

  NodeId apply(const Token& token, Op op, const std::vector<Operand>& operands);
  NodeId value_named(const Token& name);
  TensorId tensor_named(const Token& name) const;
  AxisId declare_axis(const Token& name, Length extent);
  void declare(const Token& name, NodeId value);
  [[noreturn]] void fail_at(const Token& token, std::string_view format) const;

  Lexer& lexer_;
  KernelBuilder& builder_;
  std::map<std::string_view, NodeId> locals_;  // Axes in scope, and values named by `:=`.
  std::map<NodeId, size_t> load_offsets_;
  struct {
    size_t begin = 0;
    size_t end = 0;  // Where the next token starts.
    DType type = DType::f32;
  } last_cast_;
  int nesting_ = 0;
};

}  // namespace kerntune
