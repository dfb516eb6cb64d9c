// A function for each launch, in CUDA or OpenCL C.
#include <fmt/format.h>

#include "tuner/render/buffer_use.h"
#include "tuner/render/c_writer.h"
#include "tuner/render/dialect.h"
#include "tuner/render/render.h"

namespace kerntune {
namespace {

int64_t registers_in(const LoopNest& nest, Block& block) {
  int64_t count = 0;
  for (const Allocate* allocate : statements_in<Allocate>(block)) {
    const Buffer& buffer = nest.buffers[allocate->buffer];
    if (!buffer.spilled) count += buffer.elements;
  }
  return count;
}

class GpuRenderer {
 public:
  GpuRenderer(LoopNest nest, DeviceKind kind)
      : nest_(std::move(nest)), dialect_(dialect_of(kind)), prelude_(kind), scratch_(nest_) {}

  Program run() {
    Program program{.scratch_bytes = scratch_.common_bytes};
    std::string functions;
    for (Launch& launch : nest_.launches) {
      const Expr thread = launch.thread.value_or(nest_.exprs.integer(0));
      GpuLaunch call{fmt::format("kt_launch{}", program.launches.size()),
                     nest_.exprs.count_of(launch.grid[0]),
                     static_cast<int>(nest_.exprs.count_of(thread))};
      CWriter writer(nest_, prelude_);
      call.shared_bytes = declare_buffers(launch, writer);
      writer.define_variable(launch.grid[0], dialect_.block);
      writer.define_variable(thread, dialect_.thread);
      writer.write(launch.body);
      // Unless told that one block is enough, ptxas saves registers that would let it load ahead.
      const bool is_heavy = registers_in(nest_, launch.body) >= 128;
      functions += fmt::format("\n{} {{\n{}}}\n",
                               fmt::format(fmt::runtime(dialect_.function), call.threads,
                                           call.function, parameters(), is_heavy ? ", 1" : ""),
                               writer.text());
      program.launches.push_back(std::move(call));
    }
    program.source = fmt::format("{}{}{}", dialect_.heading, prelude_.text(), functions);
    return program;
  }

 private:
  std::string parameters() {
    std::string text;
    for (BufferId id = 0; id < std::ssize(nest_.buffers); ++id) {
      if (nest_.buffers[id].memory != Memory::argument) continue;
      text += fmt::format("{}{} {}, ", prelude_.pointer(nest_.buffers[id]), dialect_.restrict_word,
                          c_buffer_name(nest_, id));
    }
    return fmt::format("{}{}{} scratch", text, prelude_.pointer({.type = DType::u8}),
                       dialect_.restrict_word);
  }

  // Gives the bytes of shared memory that the launch needs.
  int64_t declare_buffers(Launch& launch, CWriter& writer) {
    int64_t shared_bytes = 0;
    for (BufferId id : buffers_used(nest_, launch)) {
      const Buffer& buffer = nest_.buffers[id];
      const std::string name = c_buffer_name(nest_, id);
      if (buffer.memory == Memory::scratch) {
        writer.line(fmt::format("{0}{1} {2} = ({0})(scratch + {3});", prelude_.pointer(buffer),
                                dialect_.restrict_word, name, scratch_.offsets[id]));
      } else if (buffer.memory == Memory::shared) {
        writer.line(fmt::format(fmt::runtime(dialect_.shared_array),
                                prelude_.type(stored_as(buffer.type)), name, buffer.elements,
                                shared_bytes));
        shared_bytes += round_up(buffer.elements * bytes_of(buffer.type), 16);
      }
    }
    return shared_bytes;
  }

  LoopNest nest_;
  const Dialect& dialect_;
  CPrelude prelude_;
  ScratchLayout scratch_;
};

}  // namespace

Program render_for_gpu(LoopNest nest, DeviceKind kind) {
  return GpuRenderer(std::move(nest), kind).run();
}

}  // namespace kerntune
