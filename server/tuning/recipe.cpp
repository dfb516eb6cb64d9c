#include "server/tuning/recipe.h"

#include <fmt/format.h>

#include "tuner/base/thread_pool.h"

namespace kerntune {

Prepared follow(const Recipe& recipe, const Tunable& kernel, const Target& target) {
  Prepared prepared;
  std::vector<Measured> made;
  made.reserve(recipe.given.size() + recipe.wanted);
  for (const Candidate& candidate : recipe.given) made.push_back({{candidate}});
  if (KernelSearch* search = recipe.search.get()) {
    if (recipe.related) search->prime(*recipe.related);
    search->set_progress(recipe.progress);
    for (const auto& [told, measurement] : recipe.news) search->tell(told.candidate, measurement);
    for (size_t asked = 0; asked < recipe.wanted && !prepared.exhausted; ++asked) {
      std::optional<Candidate> candidate = search->ask();
      prepared.exhausted = !candidate;
      if (candidate) made.push_back({{std::move(*candidate)}});
    }
  }
  // Generating code is most of what a trial costs the daemon, so all cores share it.
  for_each_in_parallel(made.size(), [&](size_t i) {
    auto& [contender, measurement] = made[i];
    try {
      contender.program = kernel->program(target, contender.candidate.schedule);
    } catch (const std::exception& error) {
      measurement = {.outcome = Outcome::compile_error,
                     .message = fmt::format("cannot generate code: {}", error.what())};
    }
  });
  for (Measured& one : made) {
    if (one.measurement.ok()) {
      prepared.contenders.push_back(std::move(one.contender));
    } else {
      prepared.failures.push_back(std::move(one));
    }
  }
  return prepared;
}

}  // namespace kerntune
