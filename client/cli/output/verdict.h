// What `verify` concludes from its results, and that as JUnit XML.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "proto/tuner_types.h"

namespace kerntune::cli {

struct Verdict {
  // `unchecked` is for a kernel that the job did not reach.
  enum class Kind : uint8_t { ok, slow, failed, missing, unchecked, reopened };

  std::string label;
  Kind kind = Kind::unchecked;
  std::string reason;  // Mostly empty if it is ok.
  KernelResult result;

  double compared_ms = 0;  // What its slowdown is measured from. 0 if there is nothing.

  // One that was `reopened` is right, and within the gates.
  bool passed() const { return kind == Kind::ok || kind == Kind::reopened; }
};

std::string_view name_of(Verdict::Kind kind);

// --max-slowdown and --max-time. Zero is no limit.
struct Gates {
  double max_slowdown = 0;
  double max_time_ms = 0;
  std::string against{};  // The file whose kernels' times count in place of the stored ones.
};

// `is_new` says that the file `against` has no such kernel.
Verdict judge(const Gates& gates, const std::string& label, const KernelResult& result,
              bool is_new = false);

// One test case for each verdict. It is well-formed whatever bytes the reasons hold.
std::string junit_xml(const std::vector<Verdict>& verdicts, double seconds);

}  // namespace kerntune::cli
