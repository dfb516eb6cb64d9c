#include "server/page/report.h"

#include <fmt/format.h>

#include <filesystem>
#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/input/manifest.h"
#include "client/cli/output/files.h"
#include "client/cli/output/results.h"

namespace kerntune::cli {
namespace {

struct ReportOptions {
  KernelOptions kernels;
  StoreOptions store;
  TargetOptions target;
  std::string output;
};

// One kernel a call, as the sources of many could pass the limit on a message.
KernelRecord record_of(const Tunable& kernel, const Connection& connection) {
  const Client& client = connection.client();
  return {
      kernel,
      client.lookup({.kernels = {kernel}, .target = connection.target(), .include_program = true})
          .at(0),
      client.list_trials(kernel, connection.target(), /*include_context=*/true)};
}

// Folders are left out: they say nothing to a reader on another machine.
std::string title_of(const std::vector<std::string>& files) {
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const std::string& file : files) names.push_back(std::filesystem::path(file).filename());
  return listed(names);
}

int run_report(const ReportOptions& options) {
  const std::string& path = options.output;
  if (path != "-") {
    if (!path.ends_with(".html") && !path.ends_with(".htm")) {
      throw InputError(
          fmt::format("-o takes an .html file, or - for standard output, not '{}'", path));
    }
    check_output(path, options.kernels.files);
  }
  std::vector<page::ReportedKernel> kernels;
  int status = kExitDone;
  for (const auto& [target, name, whole] : load_groups(options.kernels, options.target)) {
    const Workload workload = in_parts(whole);
    const Connection connection(options.store, target);
    for (size_t i = 0; i < workload.kernels.size(); ++i) {
      kernels.push_back({workload.labels[i], record_of(workload.kernels[i], connection)});
      const KernelResult& result = kernels.back().record.result;
      if (result.status == ResultStatus::found) continue;
      std::cerr << describe_miss(workload.labels[i], result) + '\n';
      status = kExitNotCached;
    }
  }
  std::cerr << note_on_missing_database(options.store);
  const std::string document =
      page::report_document(title_of(options.kernels.files), std::move(kernels));
  if (path == "-") {
    std::cout << document;
  } else {
    write_file(path, document);
    std::cerr << fmt::format("wrote {}\n", path);
  }
  return status;
}

}  // namespace

void add_report(Command root) {
  const auto options = std::make_shared<ReportOptions>();
  root.add("report", "Write stored results and their searches as one HTML file", run_report,
           options)
      .with(kernel_options, options->kernels)
      .text("-o,--output", "OUT", "An .html file, or - for standard output", options->output)
      .required()
      .with(store_options, options->store)
      .with(target_options, options->target)
      .examples({"model.kern -o report.html", "manifest.json -o report.html",
                 "model.kern --server tuner:7373 --device cuda -o report.html"});
}

}  // namespace kerntune::cli
