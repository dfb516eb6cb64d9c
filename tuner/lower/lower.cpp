#include "tuner/lower/lower.h"

#include "tuner/lower/passes.h"

namespace kerntune {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(LoopNest&);
};

// How one family of schedules is lowered.
struct LoweringSteps {
  StageBuilder* build_stage;
  std::vector<Pass> passes;
};

const LoweringSteps& steps_for(const Target& target) {
  static const LoweringSteps cpu{build_cpu_stage,
                                 {{"skip_masked", skip_masked},
                                  {"split_edges", split_edges},
                                  {"split_tails", split_tails},
                                  {"unroll_tiles", unroll_tiles},
                                  {"split_gathers", split_gathers},
                                  {"shuffle_vectors", shuffle_vectors}}};
  static const LoweringSteps gpu{build_gpu_stage,
                                 {{"skip_masked", skip_masked},
                                  {"split_edges", split_edges},
                                  {"unroll_tiles", unroll_tiles},
                                  {"promote_to_registers", promote_to_registers},
                                  {"widen_accesses", widen_accesses}}};
  return target.is_gpu() ? gpu : cpu;
}

}  // namespace

LoopNest lower(const Pipeline& pipeline, const Schedule& schedule, const Target& target,
               const PassObserver& observe) {
  const LoweringSteps& steps = steps_for(target);
  LoopNest nest = build_loops(pipeline, schedule, target, steps.build_stage);
  if (observe) observe("build_loops", nest);
  for (const Pass& pass : steps.passes) {
    if (pass.run == split_tails && nest.sizes.empty()) continue;
    pass.run(nest);
    if (observe) observe(pass.name, nest);
  }
  return nest;
}

}  // namespace kerntune
