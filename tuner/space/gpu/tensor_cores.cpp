#include "tuner/space/gpu/tensor_cores.h"

#include <fmt/format.h>

#include "tuner/schedule/matrix_product.h"
#include "tuner/schedule/names.h"
#include "tuner/space/gpu/plan.h"

namespace kerntune {
namespace {

std::string use_by(const Pipeline& pipeline, const Stage& stage, const StageSchedule& schedule,
                   const Target& target) {
  const std::optional<MatrixProduct> product = schedule.uses_matrix_unit()
                                                   ? matrix_product_of(pipeline, stage, schedule)
                                                   : matrix_product_of(pipeline, stage);
  const MatrixUnit* unit = product ? product->unit_on(target) : nullptr;
  if (!product || unit == nullptr) return "none, as " + why_no_matrix_unit(pipeline, stage, target);
  const std::string types =
      fmt::format("{} times {}{}{}", name_of(unit->a_type), name_of(unit->b_type),
                  unit->a_type == DType::f32 ? ", rounded to TF32" : "",
                  product->scales.empty() ? "" : ", scaled after each instruction");
  if (schedule.uses_matrix_unit()) return "used for " + types;
  if (!reuse_of(pipeline, stage, dimensions_of(pipeline, stage, neutral_plan(stage))))
    return "none, as each factor needs an output axis, longer than 1, that the other ignores";
  return fmt::format("could do {}, but this schedule has no matrix loops; the knob is `matrix`",
                     types);
}

}  // namespace

std::string explain_tensor_cores(const Pipeline& original, const Schedule& schedule,
                                 const Target& target) {
  const Pipeline& pipeline = schedule.applied_to(original);
  const std::vector<StageNames> names = stage_names(original, Spelling::named);
  std::string text;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!pipeline.stages[i].reduces() || schedule.stages[i].inlined) continue;
    text += fmt::format("{}: {}\n", names[i].label,
                        use_by(pipeline, pipeline.stages[i], schedule.stages[i], target));
  }
  return text;
}

}  // namespace kerntune
