#include <algorithm>
#include <set>

#include "tuner/lower/passes.h"

namespace kerntune {
namespace {

// Gives a buffer to each argument, and to each tmp that is stored whole.
void add_buffers(Lowering& lowering, const Schedule& schedule) {
  const Pipeline& pipeline = lowering.pipeline;
  std::set<TensorId> stored;
  for (size_t index = 0; index < pipeline.stages.size(); ++index) {
    if (index >= schedule.stages.size() || !schedule.stages[index].inlined) {
      stored.insert(pipeline.stages[index].target);
    }
  }
  if (schedule.fused) {
    for (const GroupSteps& steps : schedule.fused->groups) {
      for (const TensorId local : steps.locals) stored.erase(local);
    }
  }
  for (TensorId id = 0; id < std::ssize(pipeline.kernel.tensors); ++id) {
    const Tensor& tensor = pipeline.kernel.tensors[id];
    Buffer buffer{.label = tensor.name,
                  .memory = tensor.role != TensorRole::tmp ? Memory::argument
                            : tensor.is_constant           ? Memory::prepared
                                                           : Memory::scratch,
                  .type = tensor.type,
                  .elements = tensor.elements(),
                  .read_only = tensor.role == TensorRole::in};
    BufferId own = -1;
    if (const auto view = pipeline.views.find(id); view != pipeline.views.end()) {
      buffer.memory = Memory::view;
      buffer.viewed = lowering.tensor_buffers[view->second];
      const bool is_alike = tensor.type == pipeline.kernel.tensors[view->second].type;
      own = is_alike ? buffer.viewed : lowering.nest.add_buffer(buffer);
    } else if (tensor.role != TensorRole::tmp || stored.contains(id)) {
      own = lowering.nest.add_buffer(buffer);
    }
    lowering.tensor_buffers.push_back(own);
  }
}

// One thread may overwrite an element of an inout tensor that another has read.
void widen_barriers(LoopNest& nest) {
  for (Launch& launch : nest.launches) {
    for (Instruction* instruction : statements_in<Instruction>(launch.body)) {
      if (instruction->opcode == Opcode::barrier) instruction->count = 1;
    }
  }
}

// What only the prepare step reads can be scratch.
void keep_only_what_lasts(LoopNest& nest) {
  if (!nest.has_prepare_step) return;
  std::set<int64_t> read;
  for (Launch& launch : nest.launches) {
    if (launch.prepares) continue;
    for_each_expr(nest.exprs, launch.body, [&](Expr expr) {
      if (nest.exprs[expr].kind == ExprKind::load) read.insert(nest.exprs[expr].integer);
    });
    for (const Instruction* instruction : statements_in<Instruction>(launch.body)) {
      for (const Place& place : instruction->places) read.insert(place.buffer);
    }
  }
  for (BufferId id = 0; id < std::ssize(nest.buffers); ++id) {
    if (nest.buffers[id].memory == Memory::prepared && !read.contains(id))
      nest.buffers[id].memory = Memory::scratch;
  }
}

}  // namespace

LoopNest build_loops(const Pipeline& original, const Schedule& schedule, const Target& target,
                     StageBuilder* build_stage) {
  LoopNest nest{.has_prepare_step = original.kernel.has_constants()};
  for (const RunTimeSize& size : original.kernel.run_time_sizes)
    nest.sizes.push_back(nest.exprs.variable(size.name, size.range));
  const Pipeline& pipeline = schedule.applied_to(original);
  Lowering lowering{pipeline, nest, target};
  add_buffers(lowering, schedule);
  for (int index = 0; index < std::ssize(schedule.stages); ++index) {
    const Stage& stage = pipeline.stages[index];
    const StageSchedule& own = schedule.stages[index];
    const size_t first = nest.launches.size();
    if (stage.scatter) {
      nest.launches.push_back(build_scatter(lowering, *stage.scatter, stage.target));
    } else if (own.inlined) {
      if (!own.is_epilogue) lowering.inlined.emplace(stage.target, &stage);
    } else if (!stage.placed) {
      build_stage(lowering, stage, own);
    } else if (const GroupSteps& steps = *schedule.fused->group_of(index);
               index == steps.group.stages.back()) {
      build_group(lowering, schedule, steps, build_stage);
    }
    for (size_t made = first; made < nest.launches.size(); ++made)
      nest.launches[made].prepares |= pipeline.is_prepared(stage);
  }
  keep_only_what_lasts(nest);
  if (std::ranges::count(pipeline.kernel.tensors, TensorRole::inout, &Tensor::role) > 0)
    widen_barriers(nest);
  return nest;
}

}  // namespace kerntune
