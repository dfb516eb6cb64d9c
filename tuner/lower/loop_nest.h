// A scheduled kernel as launches of loops, ready for passes and a renderer.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tuner/base/lists.h"
#include "tuner/lower/expr.h"
#include "tuner/target/matrix_unit.h"

namespace kerntune {

enum class Memory : uint8_t {
  argument,
  scratch,
  thread_scratch,  // Each thread has its own.
  registers,       // Indexed by constants once tiles are unrolled.
  shared,          // Each block of a GPU has its own.
  prepared,        // The prepare step fills it, and it lasts from call to call.
  view,            // An input's bytes, as another type.
};

struct Buffer {
  std::string label;  // For people; never in generated code.
  Memory memory = Memory::scratch;
  DType type = DType::f32;
  int64_t elements = 1;
  int lanes = 1;  // Of one register.
  bool read_only = false;
  bool streamed = false;  // Stores bypass the caches where they can.
  bool spilled = false;  // Registers that are used too seldom to be more than a place on the stack.
  bool is_region = false;   // It holds a tile's part of a tensor.
  bool is_patched = false;  // Its stage stores only where a condition holds.
  BufferId viewed = -1;
};

struct Stmt;
using Block = std::vector<Stmt>;

// Runs `variable` from `begin` up to `end`, which keep it within its range.
struct For {
  Expr variable;
  Expr begin;
  Expr end;
  bool unrolled = false;
  Block body;
};

struct If {
  Expr condition;
  Block then;
  Block otherwise;
};

// Writes the lanes for which `mask` holds. `value` has the buffer's compute type.
struct Assign {
  BufferId buffer;
  Expr index;
  Expr value;
  Expr mask;
};

// Brings a buffer of registers to life for the length of `body`.
struct Allocate {
  BufferId buffer;
  Block body;
};

struct Place {
  BufferId buffer;
  Expr index;
};

// What a device does besides loads and stores.
enum class Opcode : uint8_t {
  // Waits for the block's threads, and their stores to shared memory or, if `count` is 1, to any.
  // On a CPU it only keeps passes from moving an access past it.
  barrier,
  prefetch,    // A CPU starts to load the cache line at places[0], which need not exist.
  leave,       // Ends the innermost loop if `mask`, which is the same for all of a block's threads.
  copy_async,  // Starts to copy `count` bytes to places[0] from places[1], or zeros if not `mask`.
  commit_copies,  // Makes a group of the copies started since the last.
  await_copies,   // Waits until at most `count` of this thread's groups are in flight.
  load_matrices,  // A warp fills `count` registers at places[0] from the rows at places[1].
  load_transposed,
  pack_halves,        // Joins two registers of 16 bits at places[1] into one at places[0].
  multiply_matrices,  // A warp adds the product of places[1] and places[2] to places[0], on `unit`.
};

std::string_view name_of(Opcode opcode);

// Of its places, it writes only the first. A prefetch writes none.
struct Instruction {
  Opcode opcode;
  std::vector<Place> places{};
  std::optional<Expr> mask{};
  int count = 0;
  const MatrixUnit* unit = nullptr;
};

struct Stmt : std::variant<For, If, Assign, Allocate, Instruction> {
  using variant::variant;
};

// Runs `body` for every point of the grid, in any order and on any thread.
struct Launch {
  std::vector<Expr> grid;  // Variables. On a GPU, each takes its whole range.
  Block body;
  // On a GPU the grid is one variable, the block. This one runs over a block's threads.
  std::optional<Expr> thread{};
  bool uneven = false;  // Whether masks leave some points of the grid far less work than others.
  bool prepares = false;
  // On a CPU: how many values each of the grid's variables takes, from 0.
  std::vector<Expr> counts{};
};

struct LoopNest {
  ExprPool exprs;
  std::vector<Buffer> buffers;  // The kernel's arguments come first.
  std::vector<Launch> launches;
  bool has_prepare_step = false;  // It may have no launch.
  std::vector<Expr> sizes{};      // The run-time sizes, which every launch is given.

  bool reads_size(Expr expr) const;
  BufferId add_buffer(Buffer buffer) { return add_numbered(buffers, std::move(buffer)); }
  Expr load(BufferId buffer, Expr index, Expr mask);
  Expr load(Place place) { return load(place.buffer, place.index, exprs.boolean(true)); }
};

void append(Block& block, Block more);

// The blocks directly inside a statement.
std::vector<Block*> blocks_of(Stmt& stmt);

// The block's statements of one kind, at any depth.
template <typename Kind>
std::vector<Kind*> statements_in(Block& block) {
  std::vector<Kind*> found;
  for (Stmt& stmt : block) {
    if (auto* own = std::get_if<Kind>(&stmt)) found.push_back(own);
    for (Block* inner : blocks_of(stmt)) {
      for (Kind* nested : statements_in<Kind>(*inner)) found.push_back(nested);
    }
  }
  return found;
}

// Replaces each run of consecutive stores, at any depth. Unrolling makes one of each tile.
void rewrite_store_runs(LoopNest& nest, const std::function<Block(Block)>& rewrite);

// Calls `visit` once for each distinct expression in the block, operands included.
void for_each_expr(const ExprPool& exprs, const Block& block,
                   const std::function<void(Expr)>& visit);

// Its operations, once its tiles are unrolled.
int64_t unrolled_size(const ExprPool& exprs, Block& block);

// A copy with the replacements made, and without the statements that then do nothing.
Block substitute(ExprPool& exprs, const Block& block, ExprPool::Replacements& replacements);

// `body` within a loop, or simpler if the bounds show that it runs once or never.
Block make_loop(ExprPool& exprs, For loop);
// `body` once for each value of a variable that starts at 0.
Block make_unrolled(ExprPool& exprs, Expr variable, Block body);
Block make_branch(const ExprPool& exprs, If branch);

}  // namespace kerntune
