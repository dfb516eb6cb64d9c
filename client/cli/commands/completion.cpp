#include <fmt/format.h>

#include <iostream>
#include <map>

#include "client/cli/commands/commands.h"
#include "tuner/base/error.h"

namespace kerntune::cli {
namespace {

const std::map<std::string, const char*> kScripts{
    {
        "bash",
#include "embedded/kerntune.bash.inc"
    },
    {
        "fish",
#include "embedded/kerntune.fish.inc"
    },
    {
        "zsh",
#include "embedded/kerntune.zsh.inc"
    },
};

int run_completion(const std::string& shell) {
  const auto script = kScripts.find(shell);
  if (script == kScripts.end()) {
    throw InputError(fmt::format("completion takes bash, fish or zsh, not '{}'", shell));
  }
  std::cout << script->second;
  return kExitDone;
}

}  // namespace

void add_completion(Command root) {
  const auto shell = std::make_shared<std::string>();
  root.add("completion", "Print a script that completes commands in a shell", run_completion, shell)
      .text("SHELL", "bash|fish|zsh", "Whose script", *shell)
      .required()
      .examples({"bash > ~/.local/share/bash-completion/completions/kerntune", "fish | source"});
}

}  // namespace kerntune::cli
