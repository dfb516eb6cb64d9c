#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "tuner/base/random.h"
#include "tuner/source/source_kernel.h"

namespace kerntune {

// Finds configurations that meet a kernel's conditions, without listing the space. It sets one
// parameter at a time, and backs off as soon as a condition cannot hold. Calls throw InputError for
// a condition that is faulty or too long. Thread-safe.
class Solver {
 public:
  // What a whole configuration must pass as well.
  using Filter = std::function<bool(const Configuration&, python::Steps&)>;

  // `choices` has the positions that each parameter may take, and is empty for all of them. The
  // kernel must outlive the solver.
  explicit Solver(const SourceKernel& kernel, std::vector<std::vector<int>> choices = {},
                  Filter filter = {});

  bool admits(const Configuration& configuration) const;

  // These are empty if there is none, or if none is found within about so many steps.
  // The first in an order that starts from `wanted`.
  std::optional<Configuration> near(const Configuration& wanted, int64_t steps) const;
  std::optional<Configuration> draw(Random& random, int64_t steps) const;
  // The one that follows in a fixed order, or with null the first.
  std::optional<Configuration> after(const Configuration* previous, int64_t steps) const;

 private:
  // The order in which one parameter's choices are tried, and how many have been.
  struct Dial {
    int64_t first = 0;
    int64_t stride = 1;
    int64_t turns = 0;
  };

  void choose_order();
  int64_t place_of(const Configuration& configuration, size_t parameter) const;
  std::optional<Configuration> search(std::vector<Dial> dials, int64_t steps) const;

  const SourceKernel& kernel_;
  std::vector<std::vector<int>> choices_;
  Filter filter_;
  std::vector<std::optional<python::Bounds>> bounds_;
  std::vector<size_t> order_;
  std::vector<std::vector<const python::Expression*>> conditions_;  // By parameter.
};

// The first condition that it does not meet, or null.
const python::Expression* broken_condition(const SourceKernel& kernel,
                                           const Configuration& configuration);
// The parameters' defaults or else their first values, or if those break a condition, values near
// them that break none. Throws InputError if it finds none.
Configuration default_configuration(const SourceKernel& kernel);
// Those that stand in for the default, in turn, should it not run. A default that the user chose
// has none.
std::vector<Configuration> stand_ins(const SourceKernel& kernel);

}  // namespace kerntune
