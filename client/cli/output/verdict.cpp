#include "client/cli/output/verdict.h"

#include <fmt/format.h>

#include <array>

#include "client/cli/output/results.h"
#include "client/cli/output/table.h"
#include "tuner/base/figures.h"

namespace kerntune::cli {
namespace {

using Kind = Verdict::Kind;

// XML allows neither control characters nor broken UTF-8, and a compiler's output may hold both.
std::string escaped(std::string_view text) {
  std::string xml;
  for (const char c : text) {
    if (std::string_view("&<>\"\n\t").find(c) != std::string_view::npos) {
      xml += fmt::format("&#{};", static_cast<int>(c));
    } else {
      xml += c >= ' ' && c <= '~' ? c : '?';
    }
  }
  return xml;
}

bool is_error(Kind kind) { return kind == Kind::missing || kind == Kind::unchecked; }

std::string test_case(const Verdict& verdict) {
  const KernelResult& result = verdict.result;
  std::string xml =
      fmt::format("    <testcase classname=\"kerntune.verify\" name=\"{}\" time=\"{:.6f}\">\n",
                  escaped(verdict.label), result.time_ms / 1e3);
  if (!verdict.passed()) {
    xml += fmt::format("      <{0} type=\"{1}\" message=\"{2}\">{2}</{0}>\n",
                       is_error(verdict.kind) ? "error" : "failure", name_of(verdict.kind),
                       escaped(verdict.reason));
  }
  if (result.status == ResultStatus::found) {
    xml += fmt::format("      <system-out>{} ms, stored as {} ms, with {}</system-out>\n",
                       figure(result.time_ms), figure(result.stored_ms), escaped(result.schedule));
  }
  return xml + "    </testcase>\n";
}

}  // namespace

std::string_view name_of(Kind kind) {
  constexpr std::array kNames{"ok", "slow", "failed", "missing", "unchecked", "reopened"};
  return kNames[static_cast<size_t>(kind)];
}

Verdict judge(const Gates& gates, const std::string& label, const KernelResult& result,
              bool is_new) {
  const double compared_ms = gates.against.empty() ? result.stored_ms
                             : is_new              ? 0
                                                   : result.against_ms;
  const auto verdict = [&](Kind kind, std::string reason) {
    return Verdict{label, kind, std::move(reason), result, compared_ms};
  };
  if (result.status == ResultStatus::missing)
    return verdict(Kind::missing, describe_miss(label, result));
  if (result.status == ResultStatus::failed) {
    return verdict(Kind::failed, fmt::format("{} failed: {}", label, result.error));
  }
  if (result.time_ms <= 0 || result.stored_ms <= 0) {
    return verdict(Kind::unchecked, label + " was not checked, as its job was stopped");
  }
  if (gates.max_time_ms > 0 && result.time_ms > gates.max_time_ms) {
    return verdict(Kind::slow, fmt::format("{} takes {} ms, and --max-time is {} ms", label,
                                           figure(result.time_ms), figure(gates.max_time_ms)));
  }
  if (compared_ms == 0 && !is_new) {
    return verdict(Kind::missing,
                   fmt::format("{} of {} has no winner that passes its checks; tune that file too",
                               label, gates.against));
  }
  if (gates.max_slowdown > 0 && !is_new && result.time_ms > gates.max_slowdown * compared_ms) {
    return verdict(
        Kind::slow,
        fmt::format("{} takes {} ms, {} {} {} ms{}, and --max-slowdown is {:g}", label,
                    figure(result.time_ms), gain(result.time_ms, compared_ms),
                    gates.against.empty() ? "its stored" : "the", figure(compared_ms),
                    gates.against.empty() ? "" : " of " + gates.against, gates.max_slowdown));
  }
  if (result.reopened) {
    return verdict(Kind::reopened,
                   fmt::format("{} takes {} ms, far from its stored {:.4g} ms, so it is now stale; "
                               "`tune` or `warm` will search it again",
                               label, figure(result.time_ms), result.stored_ms));
  }
  return verdict(Kind::ok,
                 is_new ? fmt::format("{} is new: {} has no kernel of that name and those sizes",
                                      label, gates.against)
                        : "");
}

std::string junit_xml(const std::vector<Verdict>& verdicts, double seconds) {
  std::string cases;
  int failures = 0;
  int errors = 0;
  for (const Verdict& verdict : verdicts) {
    cases += test_case(verdict);
    if (!verdict.passed()) ++(is_error(verdict.kind) ? errors : failures);
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="kerntune verify" tests="{}" failures="{}" errors="{}" skipped="0" time="{:.3f}">
{}  </testsuite>
</testsuites>
)",
                     verdicts.size(), failures, errors, seconds, cases);
}

}  // namespace kerntune::cli
