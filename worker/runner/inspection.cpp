#include "worker/runner/inspection.h"

#include <algorithm>

namespace kerntune::runner {
namespace {

double run_poisoned(Workspace& workspace, Limits limits, bool second) {
  workspace.poison(second);
  workspace.restore();
  const double seconds = workspace.run(limits);
  workspace.verify();
  return seconds;
}

// After a run with the second poison: an element that held the first must hold it again.
void revisit(const std::vector<bool>& poisoned, DType type, std::span<const std::byte> output,
             Findings& findings) {
  const int size = bytes_of(type);
  for (size_t offset = 0; offset < poisoned.size(); ++offset) {
    if (!poisoned[offset]) continue;
    const auto element = output.subspan(offset * size, size);
    if (std::ranges::count(element, kSecondPoison) == size) {
      findings.unwritten = static_cast<int64_t>(offset);
      return;
    }
    if (findings.unstable < 0 && std::ranges::count(element, poison_of(type)) != size) {
      findings.unstable = static_cast<int64_t>(offset);
    }
  }
}

}  // namespace

Checked Inspector::check(Workspace& workspace, const Check& request) {
  const std::vector<Argument>& arguments = workspace.arguments();
  const int count = static_cast<int>(arguments.size());
  workspace.select(request.program, request.set, request.limits);
  Checked checked{run_poisoned(workspace, request.limits, false), std::vector<Findings>(count)};

  kept_.resize(count);
  std::vector<std::vector<bool>> poisoned(count);
  bool any_poisoned = false;
  for (int i = 0; i < count; ++i) {
    if (arguments[i].role == TensorRole::in) continue;
    Findings& findings = checked.findings[i];
    if (request.comparison == Comparison::none) {
      if (auto observed = workspace.observe_if_ordinary(i, request.samples[i])) {
        findings.observed = std::move(*observed);
        continue;
      }
    }
    const DType type = arguments[i].type;
    const std::span<const std::byte> output = workspace.bytes(i);
    OutputScan scan = scan_output(type, output);
    findings.observed.add(type, output, request.samples[i]);
    findings.observed.add(type, output, scan.non_finite);
    if (arguments[i].role == TensorRole::out) poisoned[i] = std::move(scan.poisoned);
    any_poisoned |= !poisoned[i].empty();

    if (request.comparison == Comparison::keep) kept_[i].assign(output.begin(), output.end());
    if (request.comparison == Comparison::compare) {
      const std::vector<int64_t> offsets = largest_differences(type, output, kept_[i]);
      findings.observed.add(type, output, offsets);
      findings.kept.add(type, kept_[i], offsets);
    }
  }

  if (any_poisoned) {
    run_poisoned(workspace, request.limits, true);
    for (int i = 0; i < count; ++i) {
      if (poisoned[i].empty()) continue;
      revisit(poisoned[i], arguments[i].type, workspace.bytes(i), checked.findings[i]);
    }
  }
  return checked;
}

}  // namespace kerntune::runner
