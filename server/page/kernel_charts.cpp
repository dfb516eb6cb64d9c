#include "server/page/kernel_charts.h"

#include <algorithm>

#include "server/page/chart.h"
#include "server/page/search_course.h"
#include "tuner/base/figures.h"

namespace kerntune::page {
namespace {

Html captioned(const Html& svg, std::string_view caption) {
  return Html::of("<figure>{}<figcaption>{}</figcaption></figure>", svg, caption);
}

Scale time_scale(const std::vector<TrialRecord>& trials) {
  std::vector<double> times;
  for (const TrialRecord& trial : trials) {
    if (trial.measurement.ok()) times.push_back(trial.measurement.time_ms);
  }
  if (times.empty()) times = {1};
  const auto [low, high] = std::ranges::minmax(times);
  return {"ms", low / 1.1, high * 1.25, /*logarithmic=*/true};
}

std::vector<Chart::Point> best_so_far(const std::vector<TrialRecord>& trials,
                                      const std::vector<double>& seconds) {
  std::vector<Chart::Point> steps;
  for (const size_t i : improvements(trials)) {
    if (!steps.empty()) steps.push_back({seconds[i], steps.back().y});
    steps.push_back({seconds[i], trials[i].measurement.time_ms});
  }
  if (!steps.empty()) steps.push_back({seconds.back(), steps.back().y});
  return steps;
}

std::string bound_text(const KernelResult& result) {
  if (result.roofline_ms <= 0) return "The measured peaks set no bound for this kernel.";
  return fmt::format("The measured peaks allow {} ms, and the winner reaches {} of that speed.",
                     figure(result.roofline_ms), percent(result.roofline_ms / result.time_ms));
}

}  // namespace

Html trials_chart(const std::vector<TrialRecord>& trials) {
  if (trials.empty()) return Html("<p>No trials are stored.</p>");
  const std::vector<double> seconds = seconds_of(trials);
  Chart chart({"Seconds of tuning", 0, 1.02 * seconds.back()}, time_scale(trials));
  chart.line(best_so_far(trials, seconds), "best");
  for (size_t i = 0; i < trials.size(); ++i) {
    const Measurement& measured = trials[i].measurement;
    const std::string title = fmt::format(
        "Trial {}: {}\n{}", i + 1,
        measured.ok() ? figure(measured.time_ms) + " ms" : std::string(name_of(measured.outcome)),
        trials[i].schedule);
    if (measured.ok()) {
      chart.dot({seconds[i], measured.time_ms},
                trials[i].stale ? "stale" : name_of(trials[i].phase), title);
    } else {
      chart.cross(seconds[i], title);
    }
  }
  return captioned(chart.svg(counted(std::ssize(trials), "trial") + " against time"),
                   "The line is the best so far, and the ring the baseline. Green dots are from "
                   "the final race. Crosses failed or were stopped.");
}

std::string roofline_share(const KernelRecord& record) {
  const KernelResult& result = record.result;
  if (result.roofline_ms <= 0) return "-";
  return percent(result.roofline_ms / result.time_ms) +
         (record.kernel->is_bound_by_peak() ? "" : " (memory only)");
}

Html roofline_chart(const KernelRecord& record) {
  const KernelResult& result = record.result;
  const Roofline& roofline = record.history.roofline;
  if (roofline.empty()) {
    return Html(
        "<p>This device's peaks are not measured yet. Run <code>kerntune tune --retune --time "
        "30s</code> on any kernel, with the same device and threads.</p>");
  }
  const Work work = record.kernel->work();
  const double gbps = gbps_for(roofline, work.bytes);
  if (work.operations == 0 || roofline.gflops == 0) {
    return Html::of("<p>It moves {} GB/s. {}</p>", figure(result.gbps), bound_text(result));
  }
  if (!record.kernel->is_bound_by_peak()) {
    return Html::of(
        "<p>It does {} GFLOP/s and moves {} GB/s. The peak of arithmetic is measured only for f32, "
        "so memory alone bounds this kernel. {}</p>",
        figure(result.gflops), figure(result.gbps), bound_text(result));
  }
  const double intensity = work.operations / work.bytes;
  // Data that is smaller than any size measured has no known limit.
  const double ridge = gbps > 0 ? roofline.gflops / gbps : intensity;
  const double left = std::min(intensity, ridge) / 8;
  const double right = std::max(intensity, ridge) * 8;
  const double roof_at_left = gbps > 0 ? gbps * left : roofline.gflops;
  const double baseline =
      result.baseline_ms > 0 ? work.operations / result.baseline_ms / 1e6 : result.gflops;

  Chart chart({"Operations a byte", left, right, /*logarithmic=*/true},
              {"GFLOP/s", std::min({roof_at_left, baseline / 2, result.gflops / 2}),
               1.5 * std::max(roofline.gflops, result.gflops), /*logarithmic=*/true});
  chart.line({{left, roof_at_left}, {ridge, roofline.gflops}, {right, roofline.gflops}}, "roof");
  if (result.baseline_ms > 0) {
    chart.dot({intensity, baseline}, "baseline",
              fmt::format("Baseline: {} GFLOP/s", figure(baseline)));
  }
  chart.dot({intensity, result.gflops}, "winner",
            fmt::format("Winner: {} GFLOP/s", figure(result.gflops)));
  return captioned(
      chart.svg("The winner under the roofline"),
      fmt::format("The line is {} GFLOP/s in f32{}. {}", figure(roofline.gflops),
                  gbps > 0 ? fmt::format(", and {} GB/s for data of this size", figure(gbps)) : "",
                  bound_text(result)));
}

}  // namespace kerntune::page
