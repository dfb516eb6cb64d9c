#include "tuner/lower/lower.h"

#include <array>

#include "tuner/lower/passes.h"

namespace kerntune {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(LoopNest&);
};

constexpr std::array kPasses{
    Pass{"split_edges", split_edges},
    Pass{"unroll_tiles", unroll_tiles},
    Pass{"shuffle_vectors", shuffle_vectors},
};

}  // namespace

LoopNest lower(const Pipeline& pipeline, const Schedule& schedule, const Target& target,
               const PassObserver& observe) {
  LoopNest nest = build_loops(pipeline, schedule, target);
  if (observe) observe("build_loops", nest);
  for (const Pass& pass : kPasses) {
    pass.run(nest);
    if (observe) observe(pass.name, nest);
  }
  return nest;
}

}  // namespace kerntune
