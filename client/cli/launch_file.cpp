#include "client/cli/launch_file.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "tuner/kernel/vocabulary.h"

namespace kerntune::cli {

std::string launch_file_text(const Program& program, const Kernel& kernel, const Target& target) {
  using Json = nlohmann::ordered_json;
  Json buffers = Json::array();
  for (int index = 0; index < kernel.argument_count(); ++index) {
    const Tensor& tensor = kernel.tensors[index];
    buffers.push_back({{"name", tensor.name},
                       {"role", name_of(tensor.role)},
                       {"type", name_of(tensor.type)},
                       {"shape", tensor.shape},
                       {"bytes", tensor.bytes()}});
  }
  buffers.push_back({{"name", "scratch"}, {"role", "scratch"}, {"bytes", program.scratch_bytes}});

  std::vector<int> arguments(buffers.size());
  std::iota(arguments.begin(), arguments.end(), 0);
  Json launches = Json::array();
  for (const GpuLaunch& launch : program.launches) {
    launches.push_back({{"function", launch.function},
                        {"global_size", launch.blocks * launch.threads},
                        {"local_size", launch.threads},
                        {"arguments", arguments}});
  }
  const Json file{{"kernel", kernel.name},
                  {"flags", target.flags},
                  {"scratch_bytes", program.scratch_bytes},
                  {"buffers", buffers},
                  {"launches", launches}};
  return file.dump(2) + '\n';
}

}  // namespace kerntune::cli
