// A kernel with run-time sizes is tuned in parts. Each part is the same kernel over narrower
// ranges, and gets one schedule. The cuts are at fixed places, so kernels share parts.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tuner/kernel/kernel.h"

namespace kerntune {

// A value for each of a kernel's run-time sizes.
using SizePoint = std::vector<int64_t>;

// The kernel with its run-time sizes fixed.
Kernel fixed_at(const Kernel& kernel, const SizePoint& point);

// A call takes the first part whose ranges hold its sizes, so the likely sizes come first. A kernel
// of fixed sizes is its own only part. Throws InputError if there are too many.
std::vector<Kernel> parts_of(const Kernel& kernel);

// The values that one of its parts takes of each of the kernel's run-time sizes.
std::vector<Interval> ranges_in(const Kernel& whole, const Kernel& part);
// Such as "T=9..32,B=1".
std::string ranges_text(const Kernel& whole, const Kernel& part);

// Where its candidates are timed. It is odd and near the middle, so that tails count.
SizePoint timed_point(const Kernel& kernel);
inline Kernel timed_case(const Kernel& kernel) { return fixed_at(kernel, timed_point(kernel)); }
// Where else they are checked: at the ends of the ranges, and around a multiple of these tiles.
std::vector<SizePoint> checked_points(const Kernel& kernel, std::span<const int64_t> tiles);

}  // namespace kerntune
