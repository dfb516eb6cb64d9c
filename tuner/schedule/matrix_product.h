// A stage's term as tensor cores see it: two factors that their types hold exactly, times any
// scales that stay the same for a run of terms.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "tuner/schedule/schedule.h"
#include "tuner/target/matrix_unit.h"

namespace kerntune {

struct MatrixFactor {
  int operand;  // The one that is packed for it.
  NodeId node;  // That operand, or what is left of it without its scales.
  DType type;
};

struct MatrixProduct {
  std::array<MatrixFactor, 2> factors;
  std::vector<NodeId> scales{};
  std::vector<NodeId> final_scales{};  // Those that are the same for the whole sum.

  const MatrixFactor* factor_of(int operand) const;
  // With the factor that varies with `rows` first.
  MatrixProduct by_rows(const Pipeline& pipeline, const Stage& stage, Dimension rows) const;
  const MatrixUnit* unit_on(const Target& target) const {
    return matrix_unit(target, factors[0].type, factors[1].type);
  }
  // Whether the scales are the same for each aligned run of that many positions.
  bool scales_last(const Pipeline& pipeline, const Stage& stage, Dimension depth, int run) const;
};

// The narrowest type that holds all of an operand's values exactly, going by types alone.
DType stored_type_of(const Kernel& kernel, NodeId operand);

// The two operands, if the stage sums their product. Where both are 0, a term then adds nothing.
std::optional<std::pair<int, int>> summed_factors(const Pipeline& pipeline, const Stage& stage);

// In the narrowest types.
std::optional<MatrixProduct> matrix_product_of(const Pipeline& pipeline, const Stage& stage);
// In the types that the depth of the schedule's matrix asks for. Empty if it has no matrix.
std::optional<MatrixProduct> matrix_product_of(const Pipeline& pipeline, const Stage& stage,
                                               const StageSchedule& schedule);

// A tensor core for the stage's factors, or null. Its sizes are the same in either order.
const MatrixUnit* matrix_unit_for(const Pipeline& pipeline, const Stage& stage,
                                  const Target& target);

// For a stage that has none.
std::string why_no_matrix_unit(const Pipeline& pipeline, const Stage& stage, const Target& target);

}  // namespace kerntune
