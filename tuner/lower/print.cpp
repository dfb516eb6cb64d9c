#include "tuner/lower/print.h"

#include <fmt/format.h>

#include <array>
#include <map>

#include "tuner/base/lists.h"
#include "tuner/schedule/names.h"

namespace kerntune {
namespace {

constexpr int kMostStoresInARow = 8;
constexpr int kMostNodesInAnExpression = 60;

class Printer {
 public:
  explicit Printer(const LoopNest& nest) : nest_(nest), exprs_(nest.exprs) {}

  std::string run() {
    constexpr std::array kMemories{
        "argument",      "scratch",         "scratch per thread",  "registers",
        "shared memory", "prepared memory", "an argument's memory"};
    for (BufferId id = 0; id < std::ssize(nest_.buffers); ++id) {
      const Buffer& buffer = nest_.buffers[id];
      buffer_names_.push_back(names_.take(buffer.label));
      line(0, fmt::format("{}: {}[{}] in {}", buffer_names_.back(), name_of(buffer.type),
                          buffer.elements, kMemories[static_cast<size_t>(buffer.memory)]));
    }
    for (const Launch& launch : nest_.launches) {
      std::vector<std::string> grid(launch.counts.size());
      for (size_t i = 0; i < grid.size(); ++i)
        grid[i] = fmt::format("{} < {}", text(launch.grid[i]), text(launch.counts[i]));
      const char* verb = launch.prepares ? "prepare" : "launch";
      if (launch.thread) {
        line(0, fmt::format("{} {} blocks of {} threads:", verb, exprs_.count_of(launch.grid[0]),
                            exprs_.count_of(*launch.thread)));
      } else {
        line(0,
             fmt::format("{}{}{}:", verb, grid.empty() ? "" : " threads ", fmt::join(grid, ", ")));
      }
      print(launch.body, 1);
    }
    return std::move(output_);
  }

 private:
  void line(int depth, const std::string& content) {
    output_ += std::string(2 * depth, ' ') + content + "\n";
  }

  void print(const Block& block, int depth) {
    int stores = 0;
    const auto end_run = [&] {
      if (stores > kMostStoresInARow) {
        line(depth, fmt::format("... and {} more", stores - kMostStoresInARow));
      }
      stores = 0;
    };
    for (const Stmt& stmt : block) {
      if (const auto* store = std::get_if<Assign>(&stmt)) {
        if (++stores > kMostStoresInARow) continue;
        line(depth, fmt::format("{}[{}{}] = {}", buffer_names_[store->buffer], text(store->index),
                                exprs_.is_true(store->mask) ? "" : " if " + text(store->mask),
                                text(store->value)));
        continue;
      }
      const auto* instruction = std::get_if<Instruction>(&stmt);
      if (instruction != nullptr && !instruction->places.empty()) {
        if (++stores <= kMostStoresInARow) line(depth, text(*instruction));
        continue;
      }
      end_run();
      if (instruction != nullptr) {
        line(depth, text(*instruction));
      } else if (const auto* loop = std::get_if<For>(&stmt)) {
        line(depth, fmt::format("{} {} in {} .. {}:", loop->unrolled ? "unroll" : "for",
                                text(loop->variable), text(loop->begin), text(loop->end)));
        print(loop->body, depth + 1);
      } else if (const auto* branch = std::get_if<If>(&stmt)) {
        line(depth, fmt::format("if {}:", text(branch->condition)));
        print(branch->then, depth + 1);
        if (!branch->otherwise.empty()) line(depth, "else:");
        print(branch->otherwise, depth + 1);
      } else {
        print(std::get<Allocate>(stmt).body, depth);
      }
    }
    end_run();
  }

  std::string text(Expr expr) {
    nodes_left_ = kMostNodesInAnExpression;
    return bare(expr);
  }

  std::string text(const Instruction& instruction) {
    std::vector<std::string> arguments = mapped(instruction.places, [&](const Place& place) {
      return fmt::format("{}[{}]", buffer_names_[place.buffer], text(place.index));
    });
    if (instruction.mask && instruction.places.empty()) {
      arguments.push_back(text(*instruction.mask));
    } else if (instruction.mask && !exprs_.is_true(*instruction.mask)) {
      arguments.back() += " if " + text(*instruction.mask);
    }
    if (instruction.count > 0 || instruction.opcode == Opcode::await_copies) {
      arguments.push_back(std::to_string(instruction.count));
    }
    return fmt::format("{}({})", name_of(instruction.opcode), fmt::join(arguments, ", "));
  }

  static bool is_infix(const ExprNode& node) {
    return (node.kind == ExprKind::accumulate && node.op == Op::add) ||
           (node.kind == ExprKind::apply && node.op > Op::neg && node.op < Op::logical_not);
  }

  std::string bracketed(Expr expr) {
    const ExprNode& node = exprs_[expr];
    return node.kind == ExprKind::linear || is_infix(node) ? "(" + bare(expr) + ")" : bare(expr);
  }

  std::string call(std::string_view function, const ExprNode& node) {
    const auto arguments = mapped(node.operands, [&](Expr operand) { return bare(operand); });
    return fmt::format("{}({})", function, fmt::join(arguments, ", "));
  }

  std::string sum(const ExprNode& node) {
    std::string result;
    const auto add = [&](int64_t number, const std::string& term) {
      std::string digits = std::to_string(number);
      if (number < 0) digits.erase(0, 1);
      result += result.empty() ? (number < 0 ? "-" : "") : (number < 0 ? " - " : " + ");
      result += term.empty() ? digits : (digits == "1" ? term : digits + " * " + term);
    };
    for (size_t i = 0; i < node.operands.size(); ++i) {
      add(node.numbers[i], bracketed(node.operands[i]));
    }
    if (node.integer != 0) add(node.integer, "");
    return result;
  }

  std::string bare(Expr expr) {
    const ExprNode& node = exprs_[expr];
    if (!node.operands.empty() && --nodes_left_ < 0) return "...";
    switch (node.kind) {
      case ExprKind::constant:
        return is_float(node.type) ? fmt::format("{:g}", node.real())
                                   : std::to_string(node.integer);
      case ExprKind::variable: {
        std::string& name = variable_names_[expr];
        if (name.empty()) name = names_.take(exprs_.name_of_variable(node));
        return name;
      }
      case ExprKind::lane: return fmt::format("lanes({})", node.lanes);
      case ExprKind::linear: return sum(node);
      case ExprKind::load: {
        const std::string index = bare(node.operands[0]);
        return fmt::format("{}[{}{}]", buffer_names_[node.integer], index,
                           exprs_.is_true(node.operands[1]) ? "" : " if " + bare(node.operands[1]));
      }
      case ExprKind::cast: return call(name_of(node.cast_to), node);
      case ExprKind::typed:
        return call(fmt::format("{}<{}>", name_of(node.op), name_of(node.cast_to)), node);
      case ExprKind::shuffle: return "shuffle(...)";
      case ExprKind::reduce_lanes:
        return call(fmt::format("across_lanes<{}>", name_of(node.op)), node);
      case ExprKind::fold: return call(fmt::format("fold<{}>", name_of(node.op)), node);
      case ExprKind::element: return fmt::format("{}.{}", bare(node.operands[0]), node.integer);
      case ExprKind::join: return call("join", node);
      case ExprKind::exchange: return call(fmt::format("exchange<{}>", node.integer), node);
      case ExprKind::accumulate:
      case ExprKind::apply: break;
    }
    if (!is_infix(node)) return call(name_of(node.op), node);
    const std::string left = bracketed(node.operands[0]);
    return fmt::format("{} {} {}", left, name_of(node.op), bracketed(node.operands[1]));
  }

  const LoopNest& nest_;
  const ExprPool& exprs_;
  std::string output_;
  UniqueNames names_;
  std::vector<std::string> buffer_names_;
  std::map<Expr, std::string> variable_names_;
  int nodes_left_ = 0;
};

}  // namespace

std::string print_loop_nest(const LoopNest& nest) { return Printer(nest).run(); }

}  // namespace kerntune
