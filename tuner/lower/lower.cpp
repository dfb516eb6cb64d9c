#include "tuner/lower/lower.h"

#include <array>
#include <span>

#include "tuner/lower/passes.h"

namespace kerntune {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(LoopNest&);
};

constexpr std::array kCpuPasses{
    Pass{"split_edges", split_edges},
    Pass{"unroll_tiles", unroll_tiles},
    Pass{"split_gathers", split_gathers},
    Pass{"shuffle_vectors", shuffle_vectors},
};

constexpr std::array kGpuPasses{
    Pass{"split_edges", split_edges},
    Pass{"unroll_tiles", unroll_tiles},
    Pass{"widen_accesses", widen_accesses},
};

}  // namespace

LoopNest lower(const Pipeline& pipeline, const Schedule& schedule, const Target& target,
               const PassObserver& observe) {
  LoopNest nest = build_loops(pipeline, schedule, target);
  if (observe) observe("build_loops", nest);
  using Passes = std::span<const Pass>;
  for (const Pass& pass : target.is_gpu() ? Passes(kGpuPasses) : Passes(kCpuPasses)) {
    pass.run(nest);
    if (observe) observe(pass.name, nest);
  }
  return nest;
}

}  // namespace kerntune
