#include "client/cli/output/library.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <numeric>

#include "client/cli/output/results.h"
#include "tuner/base/error.h"
#include "tuner/base/lists.h"
#include "tuner/kernel/syntax/ranges.h"
#include "worker/device/c_compiler.h"
#include "worker/device/cpu_target.h"
#include "worker/gpu/nvrtc.h"

namespace kerntune::cli {
namespace {

Json ranges_json(const Kernel& whole, const ExportedPart& part) {
  Json ranges = Json::object();
  for (size_t i = 0; const Interval range : ranges_in(whole, part.kernel))
    ranges[whole.run_time_sizes[i++].name] = {range.low, range.high};
  return ranges;
}

Json launches_json(const ExportedPart& part, const std::string& prefix) {
  const Program& program = part.program;
  Json buffers = arguments_json(part.kernel);
  buffers.push_back({{"name", "scratch"}, {"role", "scratch"}, {"bytes", program.scratch_bytes}});
  if (program.prepared_bytes > 0)
    buffers.push_back(
        {{"name", "prepared"}, {"role", "prepared"}, {"bytes", program.prepared_bytes}});

  std::vector<int> arguments(buffers.size());
  std::iota(arguments.begin(), arguments.end(), 0);
  Json launches = Json::array();
  Json preparing = Json::array();
  for (const GpuLaunch& launch : program.launches) {
    (launch.prepares ? preparing : launches)
        .push_back({{"function", prefix + launch.function.substr(std::string_view("kt_").size())},
                    {"global_size", launch.blocks * launch.threads},
                    {"local_size", launch.threads},
                    {"arguments", arguments}});
  }
  return {{"scratch_bytes", program.scratch_bytes},
          {"buffers", buffers},
          {"prepare", preparing},
          {"launches", launches}};
}

// A version of NVRTC gives the same cubin for the same source and flags.
void add_cubins(std::vector<Export>& exports, const Target& target) {
  const std::string& wanted = target.compiler;
  const Nvrtc nvrtc(wanted.empty() ? INT_MAX : std::stoi(wanted.substr(wanted.find(' ') + 1)));
  if (!wanted.empty() && nvrtc.name() != wanted) {
    throw Error(
        fmt::format("this result was timed with {}, but {} is here. Name the right library in "
                    "KERNTUNE_NVRTC, or emit a .cu file and build that.",
                    wanted, nvrtc.name()));
  }
  for (Export& one : exports) {
    for (ExportedPart& part : one.parts) {
      CudaBinary binary = nvrtc.compile(part.program.source, target.flags);
      if (!binary.ok())
        throw Error(fmt::format("NVRTC cannot compile {}: {}", one.symbol, binary.log));
      part.cubin = std::move(binary.cubin);
    }
  }
}

}  // namespace

std::string contents_source(std::span<const Export> exports, std::span<const KernelResult> results,
                            const Target& target) {
  Json kernels = Json::array();
  for (size_t i = 0; i < exports.size(); ++i) {
    const Export& one = exports[i];
    Json result = result_json(one.kernel, results[i]);
    result["runs_here"] = nullptr;
    result.erase("parts");
    kernels.push_back(
        {{"symbol", one.symbol},
         {"parts", mapped(one.parts,
                          [&](const ExportedPart& part) { return ranges_json(one.kernel, part); })},
         {"result", std::move(result)}});
  }
  return embedded_text(json_line({{"kind", name_of(target.kind)},
                                  {"isa", target.isa},
                                  {"cpu_flags", cpu_flags_of(target.isa)},
                                  {"kernels", kernels}}));
}

std::string launch_file_text(std::span<const Export> exports, const Target& target) {
  Json programs = Json::array();
  for (size_t i = 0; i < exports.size(); ++i) {
    for (size_t number = 0; const ExportedPart& part : exports[i].parts) {
      Json program{{"kernel", exports.size() == 1 ? part.kernel.name : exports[i].symbol},
                   {"flags", target.flags}};
      if (!exports[i].kernel.run_time_sizes.empty()) {
        program["ranges"] = ranges_json(exports[i].kernel, part);
        program["scalars"] = mapped(part.kernel.run_time_sizes, &RunTimeSize::name);
      }
      program.update(launches_json(part, prefix_of(exports, i, number++)));
      programs.push_back(std::move(program));
    }
  }
  const bool is_lone = exports.size() == 1 && exports[0].kernel.run_time_sizes.empty();
  return (is_lone ? programs[0] : programs).dump(2) + '\n';
}

void build_library(std::vector<Export> exports, const std::string& contents, const Target& target,
                   const std::filesystem::path& output) {
  if (target.is_gpu()) add_cubins(exports, target);
  const Target host{.isa = host_cpu().isa, .flags = {"-O2", "-pthread", "-ldl"}};
  build_shared_library(export_source(exports, target.kind) + contents,
                       target.is_gpu() ? host : target, output);
}

}  // namespace kerntune::cli
