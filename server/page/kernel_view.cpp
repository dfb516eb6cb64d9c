#include "server/page/kernel_view.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/page/importance.h"
#include "server/page/kernel_charts.h"
#include "server/page/search_course.h"
#include "tuner/base/figures.h"

namespace kerntune::page {
namespace {

constexpr size_t kRivals = 5;
constexpr size_t kMostImportant = 12;

std::string_view meaning_of(Outcome outcome) {
  switch (outcome) {
    case Outcome::ok: break;
    case Outcome::too_slow: return "Stopped as far slower than the best";
    case Outcome::timeout: return "Passed the limit for one trial";
    case Outcome::compile_error: return "Did not compile";
    case Outcome::crash: return "Crashed";
    case Outcome::wrong_result: return "Gave a wrong value";
    case Outcome::incomplete: return "Left part of an output unwritten";
    case Outcome::out_of_bounds: return "Touched memory that is not its own";
  }
  return "";
}

Html headline(const KernelRecord& record) {
  const KernelResult& result = record.result;
  Html figures;
  const auto add = [&](std::string_view name, const std::string& value) {
    figures += Html::of("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
  };
  add("Time", figure(result.time_ms) + " ms");
  add("Over the baseline", gain(result.baseline_ms, result.time_ms));
  if (has_rates(result)) {
    add("GFLOP/s", figure(result.gflops));
    add("GB/s", figure(result.gbps));
  }
  if (const std::string& against = result.checked_against; !against.empty()) {
    add("Checked against", against == "default" ? "its default's outputs" : against);
  }
  if (result.roofline_ms > 0) add("Of the roofline", roofline_share(record));
  add("Trials", std::to_string(std::ranges::count_if(record.history.trials, is_searched)));
  return Html::of(R"(<dl>{}</dl><p class="advice">{}</p>)", figures,
                  advice(result, record.history));
}

Html winner_view(const KernelResult& result) {
  Html view = Html::of(R"(<pre class="schedule">{}</pre>)", result.schedule);
  if (result.program) {
    view += Html::of(R"(<details class="source"><summary>Source{}</summary>{}</details>)",
                     result.stale ? "" : ", as it was timed", preformatted(result.program->source));
  }
  return view;
}

Html rivals_view(const KernelResult& winner, const std::vector<TrialRecord>& trials) {
  const auto [closest, raced_ms] = rivals(winner.schedule, trials, kRivals);
  if (closest.empty()) return Html("<p>No rival has a time.</p>");
  Table table("Closest rivals", {{"ms", kNumber},
                                 {"Times the winner's", kNumber},
                                 {"Timed in"},
                                 {"Knobs that differ (the winner's)"}});
  for (const TrialRecord* rival : closest) {
    const double time_ms = rival->measurement.time_ms;
    // Source may have ranks as its knobs, and its schedule shows the values.
    const std::string knobs =
        winner.parameters.empty() ? differences(rival->config, winner.config) : "";
    table.add({text(figure(time_ms)), text(gain(time_ms, raced_ms > 0 ? raced_ms : winner.time_ms)),
               text(name_of(rival->phase)),
               folded(knobs.empty() ? rival->schedule : knobs + "\n" + rival->schedule)});
  }
  const char* rule =
      raced_ms > 0 ? "A race times the finalists in turns. Within 2% is a tie, which keeps the "
                     "earlier winner, or else the baseline."
                   : "These were not timed in turns with the winner, and a machine's speed drifts.";
  return Html::of(R"({}<p class="faint">{}</p>)", table.html(), rule);
}

Html importance_view(const KernelRecord& record) {
  std::vector<Importance> found = importance(record.kernel, record.history.trials);
  if (found.empty()) return Html("<p>Too few trials have a time to tell.</p>");
  found.resize(std::min(found.size(), kMostImportant));
  Table table("Parameters", {{"Parameter"},
                             {"Share of the variation"},
                             {"Best value"},
                             {"Worst value"},
                             {"Slowdown at the worst", kNumber}});
  for (const auto& [name, share, best, worst, worst_over_best] : found) {
    table.add({text(name),
               Html::of(R"(<meter value="{}"></meter> {}%)", fmt::format("{:.3f}", share),
                        fmt::format("{:.0f}", 100 * share)),
               text(best), text(worst), text(gain(worst_over_best, 1))});
  }
  return Html::of(R"({}<p class="faint">{}</p>)", table.html(),
                  "Each value is judged by its fastest trial. A search tries the values that look "
                  "good more often, so these are estimates.");
}

Html failures_view(const std::vector<TrialRecord>& trials) {
  const std::map<Outcome, FailureKind> kinds = failures(trials);
  if (kinds.empty()) return Html("<p>None.</p>");
  Table table("Failures", {{"Kind"}, {"Trials", kNumber}, {"Meaning"}, {"Latest message"}});
  for (const auto& [outcome, kind] : kinds) {
    table.add({text(name_of(outcome)), Html::of("{}", kind.count), text(meaning_of(outcome)),
               folded(kind.latest_message)});
  }
  return table.html();
}

Html elsewhere_view(const std::vector<KernelResult>& results, Setting setting) {
  if (results.empty()) return Html("<p>It has no result on any other.</p>");
  Table table("Other devices",
              {{"Device"}, {"ms", kNumber}, {"GFLOP/s", kNumber}, {"Gain", kNumber}, {"Schedule"}});
  for (const KernelResult& result : results) {
    const Target& target = result.target.value();
    const std::string name = describe(target) + (result.stale ? " (stale)" : "");
    table.add({setting == Setting::report
                   ? folded(name)
                   : Html::of(R"(<div class="message"><a href="{}">{}</a></div>)",
                              kernel_url(result.key, target_key(target)), name),
               text(figure(result.time_ms)), text(has_rates(result) ? figure(result.gflops) : "-"),
               text(gain(result.baseline_ms, result.time_ms)), folded(result.schedule)});
  }
  return table.html();
}

}  // namespace

std::string kernel_url(const std::string& kernel_key, const std::string& target_key) {
  return url("kernel", {{"key", kernel_key}, {"target", target_key}});
}

Html kernel_view(const KernelRecord& record, Setting setting) {
  const KernelResult& result = record.result;
  const std::vector<TrialRecord>& trials = record.history.trials;
  const bool found = result.status == ResultStatus::found;
  const auto section = [&](std::string_view title, const Html& body) {
    return Html::of("<section><h{0}>{1}</h{0}>{2}</section>\n", setting == Setting::site ? 2 : 3,
                    title, body);
  };

  Html view = Html::of(R"(<p class="faint">{}</p>)",
                       result.target ? describe(*result.target) : "No known device matches.");
  view += found ? headline(record)
                : Html(R"(<p class="warning">No winner is stored for this device.</p>)");
  Html charts = section("Search", trials_chart(trials));
  if (found && record.kernel->source() == nullptr)
    charts += section("Roofline", roofline_chart(record));
  view += Html::of(R"(<div class="charts">{}</div>)", charts);
  view += section("Kernel", Html::of(R"({}<p class="faint">Key: <code>{}</code></p>)",
                                     preformatted(record.kernel->text()), result.key));
  if (found) {
    view += section("Winner", winner_view(result));
    view += section("What mattered", importance_view(record));
    view += section("Closest rivals", rivals_view(result, trials));
  }
  view += section("Failures", failures_view(trials));
  view += section("Other devices", elsewhere_view(record.history.elsewhere, setting));
  return view;
}

}  // namespace kerntune::page
