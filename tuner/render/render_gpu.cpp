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

std::string gpu_parameters(const LoopNest& nest, CPrelude& prelude) {
  const Dialect& dialect = prelude.dialect();
  std::string text;
  for (BufferId id = 0; id < std::ssize(nest.buffers); ++id) {
    if (nest.buffers[id].memory != Memory::argument) continue;
    text += fmt::format("{}{} {}, ", prelude.pointer(nest.buffers[id]), dialect.restrict_word,
                        c_buffer_name(nest, id));
  }
  const std::string bytes =
      prelude.pointer({.type = DType::u8}) + std::string(dialect.restrict_word);
  text +=
      fmt::format("{} scratch{}", bytes, nest.has_prepare_step ? ", " + bytes + " prepared" : "");
  for (size_t i = 0; i < nest.sizes.size(); ++i)
    text += fmt::format(", {} n{}", prelude.type(stored_as(DType::i64)), i);
  return text;
}

// Gives the bytes of shared memory that the launch needs.
int64_t declare_buffers(const LoopNest& nest, Launch& launch, CPrelude& prelude, CWriter& writer) {
  const Dialect& dialect = prelude.dialect();
  const ScratchLayout scratch(nest);
  int64_t shared_bytes = 0;
  for (BufferId id : buffers_used(nest, launch)) {
    const Buffer& buffer = nest.buffers[id];
    const std::string name = c_buffer_name(nest, id);
    if (buffer.memory == Memory::scratch || buffer.memory == Memory::prepared) {
      writer.line(fmt::format(
          "{0}{1} {2} = ({0})({3} + {4});", prelude.pointer(buffer), dialect.restrict_word, name,
          buffer.memory == Memory::scratch ? "scratch" : "prepared", scratch.offsets[id]));
    } else if (buffer.memory == Memory::view) {
      writer.line(fmt::format("{0}{1} = ({0}){2};", prelude.pointer(buffer), name,
                              c_buffer_name(nest, buffer.viewed)));
    } else if (buffer.memory == Memory::shared) {
      writer.line(fmt::format(fmt::runtime(dialect.shared_array),
                              prelude.type(stored_as(buffer.type)), name, buffer.elements,
                              shared_bytes));
      shared_bytes += round_up(buffer.elements * bytes_of(buffer.type), 16);
    }
  }
  return shared_bytes;
}

}  // namespace

Program render_for_gpu(LoopNest nest, DeviceKind kind) {
  const Dialect& dialect = dialect_of(kind);
  CPrelude prelude({.kind = kind});
  const ScratchLayout layout(nest);
  Program program{.scratch_bytes = layout.common_bytes, .prepared_bytes = layout.prepared_bytes};
  std::string functions;
  for (Launch& launch : nest.launches) {
    const Expr thread = launch.thread.value_or(nest.exprs.integer(0));
    GpuLaunch call{fmt::format("kt_launch{}", program.launches.size()),
                   nest.exprs.count_of(launch.grid[0]),
                   static_cast<int>(nest.exprs.count_of(thread))};
    call.prepares = launch.prepares;
    CWriter writer(nest, prelude);
    call.shared_bytes = declare_buffers(nest, launch, prelude, writer);
    for (size_t i = 0; i < nest.sizes.size(); ++i)
      writer.define_variable(nest.sizes[i], fmt::format("n{}", i));
    writer.define_variable(launch.grid[0], dialect.block);
    writer.define_variable(thread, dialect.thread);
    writer.write(launch.body);
    // Unless told that one block is enough, ptxas saves registers that would let it load ahead.
    const bool is_heavy = registers_in(nest, launch.body) >= 112;
    functions +=
        fmt::format("\n{} {{\n{}}}\n",
                    fmt::format(fmt::runtime(dialect.function), call.threads, call.function,
                                gpu_parameters(nest, prelude), is_heavy ? ", 1" : ""),
                    writer.text());
    program.launches.push_back(std::move(call));
  }
  program.source = fmt::format("{}{}{}", dialect.heading, prelude.text(), functions);
  return program;
}

}  // namespace kerntune
