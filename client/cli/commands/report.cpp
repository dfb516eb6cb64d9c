#include "server/page/report.h"

#include <fmt/format.h>

#include <filesystem>
#include <iostream>

#include "client/cli/commands/commands.h"
#include "client/cli/connection/connection.h"
#include "client/cli/input/files.h"
#include "client/cli/input/manifest.h"
#include "client/cli/output/results.h"

namespace kerntune::cli {
namespace {

// One kernel a call, as the sources of many could pass the limit on a message.
KernelRecord record_of(const Kernel& kernel, const Connection& connection) {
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

}  // namespace

int run_report(const Options& options) {
  const std::string& path = options.report;
  if (path != "-") {
    if (!path.ends_with(".html") && !path.ends_with(".htm")) {
      throw InputError(
          fmt::format("-o takes an .html file, or - for standard output, not '{}'", path));
    }
    check_output(path);
    check_not_an_input(path, options.files);
  }
  std::vector<page::ReportedKernel> kernels;
  int status = kExitDone;
  for (const auto& [own, name, workload] : load_groups(options)) {
    const Connection connection(own, Connection::Purpose::read);
    for (size_t i = 0; i < workload.kernels.size(); ++i) {
      kernels.push_back({workload.labels[i], record_of(workload.kernels[i], connection)});
      const KernelResult& result = kernels.back().record.result;
      if (result.status == ResultStatus::found) continue;
      std::cerr << describe_miss(workload.labels[i], result) + '\n';
      status = kExitNotCached;
    }
  }
  std::cerr << note_on_missing_database(options);
  const std::string document = page::report_document(title_of(options.files), std::move(kernels));
  if (path == "-") {
    std::cout << document;
  } else {
    replace_file(path, [&](const std::filesystem::path& file) { write_file(file, document); });
    std::cerr << fmt::format("wrote {}\n", path);
  }
  return status;
}

}  // namespace kerntune::cli
