// Declares commands and their options, and parses a command line. It hides CLI11, which is slow to
// compile. Values are read by values.h, for its error messages.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/command_line.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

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

// One that prints the text, and does no more.
Invocation printing(const std::string& text);

// A handle on one command of a Parser, which outlives it.
class Command {
 public:
  using Run = int (*)(const Options&);
  using Read = std::function<void(Options&, const std::string&)>;
  using ReadAll = std::function<void(Options&, const std::vector<std::string>&)>;

  Command(CLI::App& command, Invocation& invocation) : command_(command), invocation_(invocation) {}

  // Without `run`, the new command only holds others.
  Command add(const std::string& name, const std::string& summary, Run run = nullptr);
  // Each is what follows the command's name.
  Command& examples(const std::vector<std::string>& arguments);

  // A name without dashes declares an argument.
  Command& value(const std::string& name, const std::string& type, const std::string& help,
                 const Read& read);
  // An option that may be repeated, or an argument that takes all that are left.
  Command& values(const std::string& name, const std::string& type, const std::string& help,
                  const ReadAll& read);
  Command& flag(const std::string& name, const std::string& help,
                const std::function<void(Options&)>& set);

  Command& text(const std::string& name, const std::string& type, const std::string& help,
                std::string Options::*field);
  Command& duration(const std::string& name, const std::string& help,
                    std::chrono::milliseconds Options::*field);
  Command& flag(const std::string& name, const std::string& help, bool Options::*field);
  Command& operand(const std::string& name, const std::string& help);
  Command& json();
  // Applies a function that declares options which several commands share.
  Command& with(void (*declare)(Command&));

  // These qualify the option that was declared last.
  Command& required();
  Command& excludes(const std::string& name);
  Command& split_at_commas();

 private:
  CLI::App& command_;
  Invocation& invocation_;
  CLI::Option* last_ = nullptr;
};

class Parser {
 public:
  Parser(const std::string& summary, Options defaults);
  ~Parser();

  Command root() { return {*app_, invocation_}; }
  Syntax syntax() const;
  // Throws InputError. Call it once.
  Invocation parse(std::vector<std::string> arguments);
  // Whether the command that was parsed has this option.
  bool offers(const std::string& option) const;

 private:
  const CLI::App& chosen() const;

  Invocation invocation_;
  std::unique_ptr<CLI::App> app_;
};

}  // namespace kerntune::cli
