// What one compute unit does in a cycle, and what waiting costs. These are typical of recent GPUs.
#pragma once

namespace kerntune {

inline constexpr double kWarpInstructionsPerCycle = 4;
inline constexpr double kMatricesPerCycle = 0.6;
inline constexpr double kSharedBytesPerCycle = 128;
inline constexpr double kGlobalBytesPerCycle = 24;
inline constexpr double kMemoryLatency = 700;
inline constexpr double kBarrierCycles = 80;
inline constexpr double kLaunchCycles = 4000;
inline constexpr double kWarpsToStayBusy = 8;

}  // namespace kerntune
