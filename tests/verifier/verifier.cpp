#include "tests/verifier/verifier.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <stdexcept>
#include <unordered_map>

#include "tuner/lower/lower.h"
#include "tuner/lower/print.h"
#include "tuner/schedule/text.h"

namespace kerntune::testing {
namespace {

struct Invalid : std::logic_error {
  using logic_error::logic_error;
};

void require(bool holds, const char* fault) {
  if (!holds) throw Invalid(fault);
}

// What an expression needs of the place where it stands.
struct Needs {
  std::set<Expr> variables;
  std::set<BufferId> registers;
  bool loads = false;
  bool exchanges = false;

  void add(const Needs& other) {
    variables.insert(other.variables.begin(), other.variables.end());
    registers.insert(other.registers.begin(), other.registers.end());
    loads |= other.loads;
    exchanges |= other.exchanges;
  }
};

struct Scope {
  std::set<Expr> variables;
  std::set<Expr> per_thread;  // The variables that differ between a block's threads.
  std::set<BufferId> registers;
  bool diverged = false;  // Whether some of a block's threads may not get here.
  bool guarded = false;   // Whether the closest statement around is a branch.
};

class Verifier {
 public:
  Verifier(const LoopNest& nest, const Target& target, Tiles tiles)
      : nest_(nest), exprs_(nest.exprs), on_gpu_(target.is_gpu()), tiles_(tiles) {}

  void run() {
    for (const Buffer& buffer : nest_.buffers) {
      require(buffer.memory != (on_gpu_ ? Memory::thread_scratch : Memory::shared),
              "a buffer's memory is for another kind of device");
      require(buffer.elements > 0 && buffer.lanes > 0, "a buffer is empty");
    }
    for (const Launch& launch : nest_.launches) {
      require(launch.thread.has_value() == on_gpu_ && (!on_gpu_ || launch.grid.size() == 1),
              "a launch's grid is for another kind of device");
      Scope scope;
      for (Expr variable : nest_.sizes) bind(variable, scope);
      for (Expr count : launch.counts) use(count, scope);
      for (Expr variable : launch.grid) bind(variable, scope);
      if (launch.thread) {
        bind(*launch.thread, scope);
        scope.per_thread.insert(*launch.thread);
      }
      check(launch.body, scope);
    }
  }

 private:
  // A variable with one value is a constant.
  void bind(Expr variable, Scope& scope) const {
    if (exprs_[variable].kind == ExprKind::constant) return;
    require(exprs_[variable].kind == ExprKind::variable, "a counter is not a variable");
    require(scope.variables.insert(variable).second, "a variable is bound twice");
  }

  void check(const Block& block, const Scope& scope) {
    for (const Stmt& stmt : block) std::visit([&](const auto& own) { check(own, scope); }, stmt);
  }

  void check(const For& loop, Scope scope) {
    for (Expr bound : {loop.begin, loop.end}) {
      use(bound, scope);
      require(is_scalar(bound, DType::i64), "a loop's bound is not a scalar index");
      scope.diverged |= differs_between_threads(bound, scope);
    }
    const Interval range = exprs_[loop.variable].range;
    // split_edges narrows a loop of one iteration with a test around it.
    const LinearForm first = exprs_.form_of(loop.begin);
    const bool is_tested =
        scope.guarded && exprs_.form_of(loop.end) == LinearForm{first.terms, first.offset + 1};
    require(is_tested || (exprs_[loop.begin].range.low >= range.low &&
                          exprs_[loop.end].range.high - 1 <= range.high),
            "a loop leaves its variable's range");
    if (loop.unrolled) {
      require(tiles_ == Tiles::rolled, "a tile's loop is left after unrolling");
      require(exprs_.is_constant(loop.begin, 0) && exprs_[loop.end].kind == ExprKind::constant,
              "a tile's loop does not run from 0 to a constant");
      tile_variables_.insert(loop.variable);
    }
    bind(loop.variable, scope);
    if (scope.diverged) scope.per_thread.insert(loop.variable);
    scope.guarded = false;
    check(loop.body, scope);
  }

  void check(const If& branch, Scope scope) {
    use(branch.condition, scope);
    require(is_scalar(branch.condition, DType::boolean), "a condition is not a scalar boolean");
    scope.diverged |= differs_between_threads(branch.condition, scope);
    scope.guarded = true;
    check(branch.then, scope);
    check(branch.otherwise, scope);
  }

  void check(const Allocate& allocate, Scope scope) {
    require(buffer(allocate.buffer).memory == Memory::registers, "only registers can be allocated");
    require(scope.registers.insert(allocate.buffer).second, "registers are allocated twice");
    check(allocate.body, scope);
  }

  void check(const Assign& store, const Scope& scope) {
    for (Expr expr : {store.value, store.mask}) use(expr, scope);
    use(Place{store.buffer, store.index}, scope);
    require(!buffer(store.buffer).read_only, "a read-only buffer is written");
    const ExprNode& mask = exprs_[store.mask];
    require(mask.type == DType::boolean, "a mask is not a boolean");
    require(mask.lanes == 1 || mask.lanes == exprs_[store.index].lanes,
            "a store's mask does not have its index's lanes");
    const ExprNode& value = exprs_[store.value];
    require(value.type == compute_type(buffer(store.buffer).type),
            "a stored value does not have its buffer's type");
    require(value.lanes == 1 || value.lanes == exprs_[store.index].lanes,
            "a stored value does not have its index's lanes");
  }

  void check(const Instruction& instruction, const Scope& scope) {
    require(on_gpu_ || instruction.opcode <= Opcode::prefetch, "an instruction is only for a GPU");
    for (const Place& place : instruction.places) use(place, scope);
    if (instruction.mask) {
      use(*instruction.mask, scope);
      require(is_scalar(*instruction.mask, DType::boolean), "a copy's mask is no scalar boolean");
    }
    const auto takes = [&](const std::vector<Memory>& memories) {
      const auto memory_of = [&](const Place& place) {
        const Memory memory = buffer(place.buffer).memory;
        return memory == Memory::scratch || memory >= Memory::prepared ? Memory::argument
                                                                       : memory;  // All are global.
      };
      require(std::ranges::equal(instruction.places, memories, {}, memory_of),
              "an instruction's places are in the wrong memory");
    };
    switch (instruction.opcode) {
      case Opcode::copy_async: return takes({Memory::shared, Memory::argument});
      case Opcode::commit_copies:
      case Opcode::await_copies: return takes({});
      case Opcode::prefetch: return takes({Memory::argument});
      case Opcode::pack_halves: return takes({Memory::registers, Memory::registers});
      case Opcode::barrier: takes({}); break;
      case Opcode::leave:
        takes({});
        require(instruction.mask && !differs_between_threads(*instruction.mask, scope),
                "not every thread leaves a loop together");
        break;
      case Opcode::load_matrices:
      case Opcode::load_transposed: takes({Memory::registers, Memory::shared}); break;
      case Opcode::multiply_matrices:
        takes({Memory::registers, Memory::registers, Memory::registers});
        require(instruction.unit != nullptr, "a matrix product has no unit");
    }
    require(!scope.diverged, "not every thread reaches a barrier or a warp's instruction");
  }

  void use(const Place& place, const Scope& scope) {
    use(place.index, scope);
    check_index(place.buffer, place.index);
    require(
        buffer(place.buffer).memory != Memory::registers || scope.registers.contains(place.buffer),
        "registers are used outside their Allocate");
  }

  void use(Expr expr, const Scope& scope) {
    const Needs& needs = needs_of(expr);
    require(std::ranges::includes(scope.variables, needs.variables),
            "a variable is used outside its loop");
    require(std::ranges::includes(scope.registers, needs.registers),
            "registers are used outside their Allocate");
    require(!needs.exchanges || !scope.diverged, "not every thread reaches an exchange");
  }

  bool differs_between_threads(Expr expr, const Scope& scope) {
    const Needs& needs = needs_of(expr);
    return on_gpu_ &&
           (!needs.registers.empty() || std::ranges::any_of(needs.variables, [&](Expr variable) {
             return scope.per_thread.contains(variable);
           }));
  }

  // Checks each expression once, when it is first met.
  const Needs& needs_of(Expr expr) {
    if (const auto known = needs_.find(expr); known != needs_.end()) return known->second;
    const ExprNode& node = exprs_[expr];
    Needs needs{.loads = node.kind == ExprKind::load, .exchanges = node.kind == ExprKind::exchange};
    for (Expr operand : node.operands) needs.add(needs_of(operand));
    check_device(node);
    check_lanes(node);
    check_types(node);
    if (node.kind == ExprKind::variable) needs.variables.insert(expr);
    if (node.kind == ExprKind::fold) needs.variables.erase(node.operands[0]);
    if (node.kind == ExprKind::load) {
      const auto id = static_cast<BufferId>(node.integer);
      check_index(id, node.operands[0]);
      require(exprs_[node.operands[1]].type == DType::boolean, "a mask is not a boolean");
      require(node.cast_to == buffer(id).type, "a load does not have its buffer's type");
      if (buffer(id).memory == Memory::registers) needs.registers.insert(id);
    }
    return needs_[expr] = std::move(needs);
  }

  void check_device(const ExprNode& node) const {
    const auto is = [&](std::initializer_list<ExprKind> kinds) {
      return std::ranges::count(kinds, node.kind) > 0;
    };
    if (!on_gpu_) {
      return require(!is({ExprKind::element, ExprKind::join, ExprKind::exchange}),
                     "an expression is only for a GPU");
    }
    require(!is({ExprKind::shuffle, ExprKind::reduce_lanes}), "an expression is only for a CPU");
    require(
        node.lanes == 1 || is({ExprKind::lane, ExprKind::linear, ExprKind::load, ExprKind::join}),
        "a GPU computes with a vector");
  }

  void check_lanes(const ExprNode& node) const {
    const bool is_horizontal = node.kind == ExprKind::reduce_lanes;
    if (node.kind == ExprKind::element) {
      const ExprNode& vector = exprs_[node.operands[0]];
      return require(node.integer >= 0 && node.integer < vector.lanes, "a lane does not exist");
    }
    const int64_t lanes = is_horizontal ? node.integer : node.lanes;
    for (Expr operand : node.operands) {
      require(exprs_[operand].lanes == 1 ||
                  (exprs_[operand].lanes == lanes && node.kind != ExprKind::join),
              "operands differ in their lanes");
    }
    if (node.kind != ExprKind::shuffle) return;
    for (int64_t lane : node.numbers) {
      require(lane >= 0 && lane < 2 * lanes, "a lane does not exist");
    }
  }

  void check_types(const ExprNode& node) const {
    require(node.type == compute_type(node.type), "an expression has a type that is only stored");
    if (node.kind == ExprKind::load || node.kind == ExprKind::cast || node.kind == ExprKind::typed)
      return;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      DType expected = node.type;
      if (i == 0 && node.op == Op::where) expected = DType::boolean;
      if (i == 0 && node.kind == ExprKind::fold) expected = DType::i64;
      if (node.op >= Op::eq && node.op <= Op::ge) expected = exprs_[node.operands[0]].type;
      require(exprs_[node.operands[i]].type == expected, "operands differ in their types");
    }
  }

  // A range may be wider than the values taken, and masks are not considered. So only registers,
  // whose indices are constants, are held within their bounds.
  void check_index(BufferId id, Expr index) {
    const ExprNode& node = exprs_[index];
    require(node.type == DType::i64, "an index is not an i64");
    if (buffer(id).memory != Memory::registers) return;
    const Needs& needs = needs_of(index);
    require(!needs.loads && std::ranges::includes(tile_variables_, needs.variables),
            "a register's index is not a constant once tiles are unrolled");
    require(node.lanes == buffer(id).lanes, "an index does not have its registers' lanes");
    require(node.range.within({0, buffer(id).elements - 1}), "a register does not exist");
  }

  bool is_scalar(Expr expr, DType type) const {
    return exprs_[expr].type == type && exprs_[expr].lanes == 1;
  }

  const Buffer& buffer(BufferId id) const {
    require(id >= 0 && id < std::ssize(nest_.buffers), "a buffer does not exist");
    return nest_.buffers[id];
  }

  const LoopNest& nest_;
  const ExprPool& exprs_;
  bool on_gpu_;
  Tiles tiles_;
  std::set<Expr> tile_variables_;
  std::unordered_map<Expr, Needs> needs_;
};

}  // namespace

std::optional<std::string> why_invalid(const LoopNest& nest, const Target& target, Tiles tiles) {
  try {
    Verifier(nest, target, tiles).run();
  } catch (const Invalid& fault) {
    return fault.what();
  }
  return std::nullopt;
}

void verify_lowering(const Kernel& kernel, const Target& target, std::string_view schedule) {
  const Pipeline pipeline = split_into_stages(kernel, variant_in(schedule));
  Tiles tiles = Tiles::rolled;
  lower(pipeline, parse_schedule(pipeline, stage_names(pipeline, Spelling::positional), schedule),
        target, [&](std::string_view pass, const LoopNest& nest) {
          if (pass == "unroll_tiles") tiles = Tiles::unrolled;
          if (const auto fault = why_invalid(nest, target, tiles)) {
            throw std::logic_error(
                fmt::format("after {}: {}\n{}", pass, *fault, print_loop_nest(nest)));
          }
        });
}

}  // namespace kerntune::testing
