// Shell completion. The scripts only ask the program, so they cannot fall behind it.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace kerntune::cli {

// What a command accepts, as plain values.
struct Syntax {
  struct Option {
    std::string name;  // With its dashes. One with two names is listed twice.
    bool takes_value = false;
    std::string type;
    std::string help;
  };

  std::string name;
  std::string summary;
  std::vector<Option> options{};
  std::optional<std::string> operand_type{};
  std::vector<Syntax> commands{};
};

// A command line that starts with this word asks for completions of the rest.
inline constexpr const char* kCompleteWord = "__complete";

// What the last of `words` could become, one a line, with a tab and its help if it has any. The
// line ":files" alone leaves it to the shell.
std::string completions(const Syntax& root, const std::vector<std::string>& words);

}  // namespace kerntune::cli
