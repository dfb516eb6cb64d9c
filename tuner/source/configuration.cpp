#include "tuner/source/configuration.h"

#include <fmt/format.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "tuner/base/printable.h"

namespace kerntune {
namespace {

constexpr int64_t kMostCudaRows = 65'535;  // Of blocks, along y and along z.
constexpr int64_t kMostCudaDepth = 64;     // Of a block.

python::Object value_of(const python::Expression& expression, const python::Items& values) {
  python::Steps steps(kStepsOfAConfiguration);
  return expression.evaluate(values, steps);
}

// In CUDA, `#pragma unroll` expands no macro, so Kernel Tuner makes these constants.
bool is_unroll_factor(const SourceKernel& kernel, const Define& define) {
  return kernel.language == Language::cuda &&
         define.name.find("loop_unroll_factor") != std::string::npos;
}

std::string defines_of(const SourceKernel& kernel, const python::Items& values) {
  std::string text;
  for (const Define& define : kernel.defines) {
    std::string value;
    for (const char c : spelling_of(value_of(define.value, values))) {
      value += c == '\n' ? "\\\n" : std::string(1, c);
    }
    text += is_unroll_factor(kernel, define)
                ? fmt::format("constexpr int {} = {};\n", define.name, value)
                : fmt::format("#define {} {}\n", define.name, value);
  }
  return text;
}

std::string without_pragmas(const std::string& source, const std::string& factor) {
  std::istringstream lines(source);
  std::string kept;
  for (std::string line; std::getline(lines, line); kept += '\n') {
    std::array<std::string, 3> words;
    std::istringstream(line) >> words[0] >> words[1] >> words[2];
    if (words[0] != "#pragma" || words[1] != "unroll" || words[2] != factor) kept += line;
  }
  return kept;
}

}  // namespace

std::string configuration_text(const SourceKernel& kernel, const Configuration& configuration) {
  std::string text;
  for (size_t i = 0; i < configuration.size(); ++i) {
    std::string value = spelling_of(kernel.parameters[i].values[configuration[i]]);
    if (value.empty() || value.find_first_of(" ,\"") != std::string::npos) {
      value = (std::ostringstream() << std::quoted(value)).str();
    }
    text += (i > 0 ? " " : "") + kernel.parameters[i].name + '=' + value;
  }
  return text;
}

std::map<std::string, std::string> settings_in(std::string_view text) {
  std::map<std::string, std::string> settings;
  std::istringstream stream{std::string(text)};
  for (std::string name; std::getline(stream, name, '=');) {
    std::erase_if(name, [](char c) { return c == ' ' || c == ','; });
    if (name.empty()) continue;
    std::string value;
    if ((stream >> std::ws).peek() == '"') {
      stream >> std::quoted(value);
    } else {
      for (char c = 0; stream.get(c) && c != ' ' && c != ',';) value += c;
    }
    if (!settings.emplace(name, value).second) {
      throw InputError(fmt::format("the configuration gives {} twice", printable(name)));
    }
  }
  return settings;
}

Configuration parse_configuration(const SourceKernel& kernel, std::string_view text) {
  std::map<std::string, std::string> settings = settings_in(text);
  Configuration configuration;
  for (const auto& [name, values, preferred] : kernel.parameters) {
    const auto given = settings.extract(name);
    if (!given && values.size() > 1) {
      throw InputError(fmt::format("the configuration lacks {}; it is written as {}={}", name, name,
                                   spelling_of(values[0])));
    }
    const auto found =
        given ? std::ranges::find(values, given.mapped(), spelling_of) : values.begin();
    if (found == values.end()) {
      throw InputError(fmt::format("'{}' is not a value of {}", printable(given.mapped()), name));
    }
    configuration.push_back(static_cast<int>(found - values.begin()));
  }
  if (settings.empty()) return configuration;
  throw InputError(fmt::format("there is no parameter '{}'", printable(settings.begin()->first)));
}

SourceLaunch launch_of(const SourceKernel& kernel, const Configuration& configuration) {
  python::Steps steps(kStepsOfAConfiguration);
  return launch_of(kernel, configuration, steps);
}

SourceLaunch launch_of(const SourceKernel& kernel, const Configuration& configuration,
                       python::Steps& steps) {
  const python::Items values = kernel.values_at(configuration);
  const auto size_from = [&](const python::Expression& expression) {
    const python::Object value = expression.evaluate(values, steps);
    return value.is_integer() ? value.integer() : python::truncated(value.number());
  };
  SourceLaunch launch{.shared_bytes = size_from(kernel.shared_bytes)};
  for (size_t axis = 0; axis < 3; ++axis) {
    launch.blocks[axis] = size_from(kernel.blocks[axis]);
    launch.threads[axis] = size_from(kernel.threads[axis]);
  }
  for (const SourceArgument& argument : kernel.arguments) {
    if (argument.memory != SourceArgument::Memory::local) continue;
    const int64_t size = std::clamp<int64_t>(size_from(argument.local_size), 1, INT32_MAX);
    launch.local_bytes.push_back(size * argument.bytes());
  }
  return launch;
}

std::string why_unlaunchable(const SourceLaunch& launch, const Target& target) {
  if (!target.is_gpu()) return "";
  const auto [blocks, threads] = std::tie(launch.blocks, launch.threads);
  const bool is_cuda = target.kind == DeviceKind::cuda;
  if (std::ranges::min(blocks) < 1 || std::ranges::max(blocks) > INT32_MAX ||
      (is_cuda && std::max(blocks[1], blocks[2]) > kMostCudaRows)) {
    return fmt::format("the device cannot launch a grid of {} blocks", fmt::join(blocks, " x "));
  }
  const int most = target.limits.block_threads;
  if (std::ranges::min(threads) < 1 || 1.0 * threads[0] * threads[1] * threads[2] > most ||
      (is_cuda && threads[2] > kMostCudaDepth)) {
    return fmt::format("the device cannot launch a block of {} threads; it takes up to {}",
                       fmt::join(threads, " x "), most);
  }
  double shared = launch.shared_bytes;
  for (const uint64_t bytes : launch.local_bytes) shared += bytes;
  if (launch.shared_bytes >= 0 && shared <= target.limits.shared_bytes) return "";
  return fmt::format("it asks for {} bytes of shared memory, and the device has {}", shared,
                     target.limits.shared_bytes);
}

std::string function_of(const SourceKernel& kernel, const Configuration& configuration) {
  std::string function = kernel.name();
  for (size_t at = function.size(); at < kernel.function.size();) {
    const size_t end = std::max(at + 1, kernel.function.find_first_of(" <>,:*", at));
    const std::string word = kernel.function.substr(at, end - at);
    const size_t known =
        std::ranges::find(kernel.parameters, word, &Parameter::name) - kernel.parameters.begin();
    function += known < configuration.size()
                    ? spelling_of(kernel.parameters[known].values[configuration[known]])
                    : word;
    at += word.size();
  }
  return function;
}

std::string source_of(const SourceKernel& kernel, const Configuration& configuration) {
  const python::Items values = kernel.values_at(configuration);
  std::string source = kernel.source;
  for (const Define& define : kernel.defines) {
    // A factor of 0 leaves the choice to the compiler.
    if (is_unroll_factor(kernel, define) && spelling_of(value_of(define.value, values)) == "0") {
      source = without_pragmas(source, define.name);
    }
  }
  return defines_of(kernel, values) + "#line 1 \"source\"\n" + source + '\n';
}

std::string header_of(const SourceKernel& kernel, const Configuration& configuration) {
  std::string text = "#pragma once\n\n" + defines_of(kernel, kernel.values_at(configuration));
  if (kernel.device() == DeviceKind::cpu) return text;
  std::string prefix = kernel.name();
  for (char& c : prefix) c = c == ':' ? '_' : static_cast<char>(std::toupper(c));
  const SourceLaunch launch = launch_of(kernel, configuration);
  text += "\n/* The launch. OpenCL's global size is BLOCKS times THREADS. */\n";
  for (size_t axis = 0; axis < 3; ++axis) {
    text += fmt::format("#define {0}_BLOCKS_{1} {2}\n#define {0}_THREADS_{1} {3}\n", prefix,
                        kAxisNames[axis], launch.blocks[axis], launch.threads[axis]);
  }
  return text + fmt::format("#define {}_SHARED_BYTES {}\n", prefix, launch.shared_bytes);
}

}  // namespace kerntune
