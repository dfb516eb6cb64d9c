// A chart is a figure with its caption, or a sentence on why there is none.
#pragma once

#include "proto/tuner_types.h"
#include "server/page/html.h"

namespace kerntune::page {

// Every trial against time, under the line of the best so far.
Html trials_chart(const std::vector<TrialRecord>& trials);
// The winner and the baseline under the target's measured peaks.
Html roofline_chart(const KernelRecord& record);
// "57%", "57% (memory only)", or "-" if it is unknown.
std::string roofline_share(const KernelRecord& record);

}  // namespace kerntune::page
