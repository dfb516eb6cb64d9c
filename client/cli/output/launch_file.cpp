#include "client/cli/output/launch_file.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "client/cli/output/results.h"

namespace kerntune::cli {

std::string launch_file_text(const Program& program, const Kernel& kernel, const Target& target) {
  Json buffers = arguments_json(kernel);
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
        .push_back({{"function", launch.function},
                    {"global_size", launch.blocks * launch.threads},
                    {"local_size", launch.threads},
                    {"arguments", arguments}});
  }
  const Json file{
      {"kernel", kernel.name}, {"flags", target.flags}, {"scratch_bytes", program.scratch_bytes},
      {"buffers", buffers},    {"prepare", preparing},  {"launches", launches}};
  return file.dump(2) + '\n';
}

}  // namespace kerntune::cli
