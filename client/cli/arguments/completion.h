// Shell completion. The scripts only ask the program, so they cannot fall behind it.
#pragma once

#include <string>
#include <vector>

#include "client/cli/arguments/parser.h"

namespace kerntune::cli {

// A command line that starts with this word asks for completions of the rest.
inline constexpr const char* kCompleteWord = "__complete";

// What the last of `words` could become, one a line, with a tab and its help if it has any. The
// line ":files" alone leaves it to the shell.
std::string completions(const Syntax& root, const std::vector<std::string>& words);

}  // namespace kerntune::cli
