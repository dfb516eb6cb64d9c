#include "server/page/report.h"

#include <algorithm>

#include "server/page/document.h"
#include "server/page/kernel_charts.h"
#include "server/page/kernel_view.h"
#include "tuner/base/figures.h"

namespace kerntune::page {
namespace {

// 0 for a miss.
double weighted_ms(const ReportedKernel& one) {
  return one.record.result.time_ms * one.record.kernel->repeat();
}

Html time_by_kernel(const std::vector<ReportedKernel>& kernels) {
  double total_ms = 0;
  for (const ReportedKernel& one : kernels) total_ms += weighted_ms(one);
  Table table("Time by kernel", {{"Kernel"},
                                 {"Share", kNumber},
                                 {"ms in all", kNumber},
                                 {"Repeat", kNumber},
                                 {"ms", kNumber},
                                 {"Gain", kNumber},
                                 {"Of the roofline", kNumber}});
  int64_t found = 0;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const KernelResult& result = kernels[i].record.result;
    const Html name = Html::of(R"(<a href="#kernel-{}">{}</a>{})", i + 1, kernels[i].label,
                               result.stale ? " (stale)" : "");
    const Html repeat = Html::of("{}", kernels[i].record.kernel->repeat());
    if (result.status != ResultStatus::found) {
      table.add({name, Html(R"(<span class="warning">not tuned</span>)"), {}, repeat, {}, {}, {}});
      continue;
    }
    ++found;
    table.add({name, bar("Share", weighted_ms(kernels[i]) / total_ms),
               text(figure(weighted_ms(kernels[i]))), repeat, text(figure(result.time_ms)),
               text(gain(result.baseline_ms, result.time_ms)),
               text(roofline_share(kernels[i].record))});
  }
  return Html::of(R"(<section id="time"><h2>Time by kernel</h2>
<p><strong>{} ms</strong> weighted by repeat, over {} of {}.</p>{}</section>)",
                  figure(total_ms), found, counted(std::ssize(kernels), "kernel"), table.html());
}

}  // namespace

std::string report_document(std::string_view title, std::vector<ReportedKernel> kernels) {
  std::ranges::stable_sort(kernels, std::greater(), weighted_ms);
  Html content = Html::of("<h1>{}</h1>{}", title, time_by_kernel(kernels));
  for (size_t i = 0; i < kernels.size(); ++i) {
    content += Html::of(
        R"(<article id="kernel-{}"><h2>{}</h2>{}<p><a href="#time">All kernels</a></p></article>)",
        i + 1, kernels[i].label, kernel_view(kernels[i].record, Setting::report));
  }
  return standalone_document(title, content);
}

}  // namespace kerntune::page
