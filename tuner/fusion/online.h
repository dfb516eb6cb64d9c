#pragma once

#include "tuner/fusion/regions.h"

namespace kerntune {

// Rewrites a placed group's stages, and adds helpers, so that they run as OnlineSteps describes.
// Throws FusionFault.
void make_online(FusedPipeline& fused, const Fusion& fusion, const Dataflow& flow,
                 const Regions& regions, GroupSteps& steps);

}  // namespace kerntune
