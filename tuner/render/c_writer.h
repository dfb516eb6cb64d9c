// Writes the body of one function in C, CUDA or OpenCL C. Each distinct value is computed once and
// named.
#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "tuner/lower/loop_nest.h"
#include "tuner/render/c_prelude.h"

namespace kerntune {

std::string c_buffer_name(const LoopNest& nest, BufferId buffer);

class CWriter {
 public:
  // Addresses are taken apart as they are written, which adds expressions to the nest.
  CWriter(LoopNest& nest, CPrelude& prelude) : nest_(nest), exprs_(nest.exprs), prelude_(prelude) {}

  void line(const std::string& content);
  void write(Block& block);
  std::string text() const;

  // Whether the text reads `native`, which tells if the CPU has a dot product's extension.
  bool needs_feature() const { return needs_feature_; }

  // A name or a literal, after any lines that compute it.
  std::string value(Expr expr) { return value_as(expr, type_of(expr)); }
  std::string declare_variable(Expr variable);
  // Gives a size, or a GPU's block or thread, its value, unless it can only have one.
  void define_variable(Expr variable, std::string_view source);

 private:
  struct Named {
    std::string name;
    int made_at;
  };

  bool on_gpu() const { return prelude_.on_gpu(); }
  static bool is_loaded(const ExprNode& node) {
    return node.kind == ExprKind::load || node.kind == ExprKind::element;
  }
  // Starts a braced scope after `heading`. Names made within it end with it.
  void open(const std::string& heading);
  void close();
  // Named values that read the buffer will not be used again.
  void forget_reads_of(BufferId buffer);

  // Statements, in c_statements.cpp.
  void write_scope(const std::string& heading, Block& block);
  void write_loop(For& loop);
  // Returns how many statements it wrote, from `first` on.
  size_t write_masked_run(Block& block, size_t first);

  CType type_of(Expr expr) const;
  std::string value_as(Expr expr, const CType& type);
  std::string named(const CType& type, const std::string& formula);
  uint64_t buffers_read_by(Expr expr);

  // These give a C expression of type_of(expr), in c_operations.cpp.
  std::string formula(Expr expr);
  std::string converted(const std::string& operand, const CType& from, const CType& to);
  std::string sum(const ExprNode& node, const CType& type);
  std::string applied(Expr expr);
  // Empty unless it is a float maximum or minimum that takes one instruction.
  std::string one_extreme(const ExprNode& node, const std::vector<std::string>& operands,
                          const CType& type);
  std::string operation(Op op, const std::vector<std::string>& operands, const CType& type);
  std::string divided(const ExprNode& node, const CType& type);
  std::string shifted(const ExprNode& node, const CType& type);
  std::string cast(Expr expr);
  std::string reinterpreted(Expr expr);
  std::string with_dot(const std::string& total, const ExprNode& dot, const CType& type);
  std::string shuffled(const std::string& first, const std::string& second,
                       const std::vector<int64_t>& lanes);
  std::string across_lanes(const ExprNode& node);
  std::string folded(Expr expr);
  std::string choose(const std::string& condition, const std::string& yes, const std::string& no,
                     const CType& type);
  std::string compare(const std::string& test, const CType& operand_type);
  static std::string zero_or_one(const std::string& truth, int lanes);

  // Float arithmetic, in c_floats.cpp.
  std::string rounded(Op op, const std::string& a, const std::string& b, const CType& type);
  std::string accumulated(const std::string& total, Expr term, const CType& type);
  std::string float_function(Op op, const std::vector<std::string>& operands, const CType& type);
  std::string opaque(const std::string& value, const CType& type);

  // Memory, in c_memory.cpp.
  struct Address {
    std::string pointer;  // With the part of the index that all lanes share.
    Expr per_lane;        // The rest.
    bool contiguous;
    bool far;  // Whether `per_lane` needs 64 bits.
  };
  void store(const Assign& store);
  Address address_of(BufferId buffer, Expr index);
  std::string loaded(const ExprNode& node);
  std::string widened(const std::string& stored, DType type, int lanes);
  std::string narrowed(const std::string& computed, DType type, int lanes);
  std::string half_conversion(std::string_view helper, const std::string& operand,
                              const CType& from);

  // A GPU's memory, in gpu_memory.cpp. Its vectors keep the type that they have in memory.
  std::string gpu_pointer(BufferId buffer, Expr index);
  std::string gpu_element(BufferId id, Expr index);
  std::string as_stored(const ExprNode& node);
  std::string vector_of(const CType& type, const std::vector<std::string>& elements);
  std::string to_be_stored(Expr expr, DType type);
  void store_on_gpu(const Assign& store);
  void write_instruction(const Instruction& instruction);

  LoopNest& nest_;
  ExprPool& exprs_;
  CPrelude& prelude_;
  std::string text_;
  bool uses_opaque_zero_ = false;
  bool needs_feature_ = false;
  std::vector<std::map<std::pair<Expr, CType>, Named>> scopes_{1};
  std::map<Expr, std::string> variables_;
  std::unordered_map<Expr, uint64_t> reads_;  // A bit for each BufferId modulo 64.
  std::array<int, 64> written_at_{};
  int names_ = 0;  // Also the clock for made_at and written_at_.
};

}  // namespace kerntune
