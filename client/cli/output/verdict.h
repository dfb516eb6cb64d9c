// What `verify` concludes from its results, and that as JUnit XML.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/arguments/options.h"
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

// Applies --max-slowdown and --max-time.
Verdict judge(const Options& options, const std::string& label, const KernelResult& result);

// One test case for each verdict. It is well-formed whatever bytes the reasons hold.
std::string junit_xml(const std::vector<Verdict>& verdicts, double seconds);

}  // namespace kerntune::cli
