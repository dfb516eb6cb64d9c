#pragma once

#include <cstdint>
#include <map>

namespace kerntune {

// The most that a target was measured to do.
struct Roofline {
  double gflops = 0;                 // In f32. 0 if unknown.
  std::map<int64_t, double> gbps{};  // Of reading, by the bytes that were read.

  bool empty() const { return gflops == 0 && gbps.empty(); }
  bool operator==(const Roofline&) const = default;
};

// The fastest that so many bytes may be read. 0 if they are fewer than any that were measured.
double gbps_for(const Roofline& roofline, double bytes);

// Noise only lowers a measurement.
Roofline higher_of(Roofline a, const Roofline& b);

}  // namespace kerntune
