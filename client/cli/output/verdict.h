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
  std::string reason;  // Empty if it is ok.
  KernelResult result;

  // One that was `reopened` is right, and within the gates.
  bool passed() const { return kind == Kind::ok || kind == Kind::reopened; }
};

std::string_view name_of(Verdict::Kind kind);

// --max-slowdown and --max-time. Zero is no limit.
struct Gates {
  double max_slowdown = 0;
  double max_time_ms = 0;
};

Verdict judge(const Gates& gates, const std::string& label, const KernelResult& result);

// One test case for each verdict. It is well-formed whatever bytes the reasons hold.
std::string junit_xml(const std::vector<Verdict>& verdicts, double seconds);

}  // namespace kerntune::cli
