#include "server/tuning/stall.h"

#include <algorithm>

namespace kerntune {
namespace {

constexpr double kLeastGain = 0.02;
// Both must pass without a gain, so that more time always buys a longer search.
constexpr double kPatientTrials = 80;
constexpr double kPatientShare = 0.4;
constexpr double kNearRoofline = 0.07;
constexpr double kPatientTrialsNearRoofline = 12;

}  // namespace

void Stall::note(int64_t trials, double time_share, double best_ms) {
  now_ = {trials, time_share, best_ms};
  if (last_gain_.best_ms == 0 || best_ms < last_gain_.best_ms * (1 - kLeastGain)) last_gain_ = now_;
}

double Stall::fraction(double least_ms) const {
  const auto trials = static_cast<double>(now_.trials - last_gain_.trials);
  // A kernel that beats its least time shows that the roofline is wrong for it.
  if (now_.best_ms >= least_ms && now_.best_ms < (1 + kNearRoofline) * least_ms) {
    return trials / kPatientTrialsNearRoofline;
  }
  return std::min(trials / kPatientTrials,
                  (now_.time_share - last_gain_.time_share) / kPatientShare);
}

}  // namespace kerntune
