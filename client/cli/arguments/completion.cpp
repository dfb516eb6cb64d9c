#include "client/cli/arguments/completion.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "tuner/search/strategy.h"

namespace kerntune::cli {
namespace {

constexpr const char* kFiles = ":files\n";

std::string line(const std::string& prefix, const std::string& word, const std::string& help = "") {
  if (!word.starts_with(prefix)) return "";
  return help.empty() ? word + '\n' : fmt::format("{}\t{}\n", word, help);
}

// `type` is the value's name in the help, which may list its choices: "warm|cold".
std::string values(std::string type, const std::string& prefix) {
  if (type.empty() || type == "FILE" || type == "PATH" || type == "OUT") return kFiles;
  if (type == "DEVICE") type = "cpu|cuda|opencl";
  if (type == "STRATEGY") type = fmt::format("{}", fmt::join(strategy_names(), "|"));
  if (type.find('|') == std::string::npos) return "";
  std::string lines;
  std::istringstream choices(type);
  for (std::string choice; std::getline(choices, choice, '|');) lines += line(prefix, choice);
  return lines;
}

const Syntax::Option* option_with_value(const Syntax& command, const std::string& word) {
  const auto found = std::ranges::find(command.options, word, &Syntax::Option::name);
  return found != command.options.end() && found->takes_value ? &*found : nullptr;
}

}  // namespace

std::string completions(const Syntax& root, const std::vector<std::string>& words) {
  const Syntax* command = &root;
  const Syntax::Option* awaits_value = nullptr;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    // Bash makes three words of "--device=cpu".
    if (words[i] == "=" && awaits_value != nullptr) continue;
    awaits_value = option_with_value(*command, words[i]);
    if (command->commands.empty()) continue;
    const auto inner = std::ranges::find(command->commands, words[i], &Syntax::name);
    if (inner == command->commands.end()) return "";
    command = &*inner;
  }
  const std::string last = words.empty() || words.back() == "=" ? "" : words.back();
  if (awaits_value != nullptr) return values(awaits_value->type, last);
  // It also makes three of "cpu:avx2".
  if (last == ":" || (words.size() > 1 && words[words.size() - 2] == ":")) return "";

  std::string lines;
  if (last.starts_with('-')) {
    for (const Syntax::Option& option : command->options)
      lines += line(last, option.name, option.help);
  } else if (command->operand_type) {
    lines = values(*command->operand_type, last);
  } else {
    for (const Syntax& inner : command->commands) lines += line(last, inner.name, inner.summary);
  }
  return lines;
}

}  // namespace kerntune::cli
