#include "server/page/results_view.h"

#include <fmt/chrono.h>

#include <sstream>

#include "proto/kernel_bytes.h"
#include "server/page/kernel_view.h"
#include "tuner/base/figures.h"

namespace kerntune::page {
namespace {

ResultPlace place_from(const std::string& text) {
  std::istringstream stream(text);
  ResultPlace place;
  char dot = 0;
  if (!(stream >> place.created >> dot >> place.kernel_id >> dot >> place.target_id)) {
    throw InputError(fmt::format("'{}' is not a place in the list of results", text));
  }
  return place;
}

std::string text_of(const ResultPlace& place) {
  return fmt::format("{}.{}.{}", place.created, place.kernel_id, place.target_id);
}

Html search_form(const ResultQuery& query, const std::map<std::string, std::string>& devices) {
  std::multimap<std::string, std::string> by_name;
  for (const auto& [key, name] : devices) by_name.emplace(name, key);
  Html options(R"(<option value="">Any</option>)");
  for (const auto& [name, key] : by_name) {
    options += Html::of(R"(<option value="{}"{}>{}</option>)", key,
                        key == query.target_key ? " selected" : "", name);
  }
  return Html::of(R"(<form action="results" role="search">
<label>Name, extents or key<input type="search" name="q" value="{}" placeholder="gemm 1024"></label>
<label>Device<select name="target">{}</select></label>
<button>Search</button></form>)",
                  query.text, options);
}

Html results_table(const ResultList& list, const std::map<std::string, std::string>& devices) {
  Table table("Results", {{"Kernel"},
                          {"ms", kNumber},
                          {"GFLOP/s", kNumber},
                          {"GB/s", kNumber},
                          {"Gain", kNumber},
                          {"Device"},
                          {"Stored, UTC"}});
  for (const ListedResult& row : list.rows) {
    const Tunable kernel = kernel_from_bytes(row.definition);
    const Work work = kernel->work();
    table.add({Html::of(R"(<a href="{}">{}</a>{})", kernel_url(row.kernel_key, row.target_key),
                        name_with_sizes(kernel), row.stale ? " (stale)" : ""),
               text(figure(row.time_ms)), text(figure(work.operations / row.time_ms / 1e6)),
               text(figure(work.bytes / row.time_ms / 1e6)),
               text(gain(row.baseline_ms, row.time_ms)), text(devices.at(row.target_key)),
               text(fmt::format("{:%F %R}", fmt::gmtime(row.place.created / 1000)))});
  }
  return table.html();
}

Html page_links(const ResultQuery& query, const ResultList& list) {
  const auto link = [&](std::string_view label, std::string_view way, const std::string& from) {
    return Html::of(R"(<a href="{}">{}</a>)",
                    url("results", {{"q", query.text}, {"target", query.target_key}, {way, from}}),
                    label);
  };
  Html links;
  if (list.has_newer || (query.from && list.rows.empty())) links += link("Newest", "", "");
  if (!list.rows.empty()) {
    if (list.has_newer) links += link("Newer", "after", text_of(list.rows.front().place));
    if (list.has_older) links += link("Older", "before", text_of(list.rows.back().place));
  }
  return links.empty() ? links : Html::of(R"(<nav aria-label="Pages">{}</nav>)", links);
}

}  // namespace

ResultQuery result_query(const std::map<std::string, std::string>& parameters) {
  ResultQuery query;
  for (const auto& [name, value] : parameters) {
    if (name == "q") query.text = value;
    if (name == "target") query.target_key = value;
    if (name != "before" && name != "after") continue;
    query.from = place_from(value);
    query.newer = name == "after";
  }
  return query;
}

Html results_view(const ResultQuery& query, const ResultList& list,
                  const std::vector<Target>& targets) {
  std::map<std::string, std::string> devices;
  for (const Target& target : targets) devices[target_key(target)] = describe(target);
  const bool is_narrowed = !query.text.empty() || !query.target_key.empty() || query.from;
  const Html none =
      Html::of("<p>{}</p>", is_narrowed ? "No result matches." : "No result is stored yet.");
  return Html::of("<h1>Results</h1>{}{}{}", search_form(query, devices),
                  list.rows.empty() ? none : results_table(list, devices), page_links(query, list));
}

}  // namespace kerntune::page
