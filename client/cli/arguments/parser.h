// This folder turns a command line and the KERNTUNE_ variables into checked values, and opens no
// file. A command declares each of its options to the Parser, with the variable that receives the
// value. The Parser hides CLI11, which is slow to compile.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client/cli/arguments/values.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace kerntune::cli {

inline constexpr int kExitDone = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitNotCached = 3;
// Plus the signal's number, as shells report it.
inline constexpr int kExitInterrupted = 128;

// What a command line asks for. It returns the exit status.
using Action = std::function<int()>;

// One that prints the text, and does no more.
Action printing(const std::string& text);

// A handle on one command of a Parser, which outlives it. Variables are bound by reference.
class Command {
 public:
  using Read = std::function<void(const std::string&)>;
  using ReadAll = std::function<void(const std::vector<std::string>&)>;

  Command(CLI::App& command, Action& chosen) : command_(command), chosen_(chosen) {}

  // Without an action, the new command only holds others.
  Command add(const std::string& name, const std::string& summary, const Action& action = {});
  // The action keeps `options` alive.
  template <typename Options>
  Command add(const std::string& name, const std::string& summary, int (*run)(const Options&),
              const std::shared_ptr<Options>& options) {
    return add(name, summary, [run, options] { return run(*options); });
  }
  // Each is what follows the command's name.
  Command& examples(const std::vector<std::string>& arguments);

  // A name without dashes declares an argument.
  Command& value(const std::string& name, const std::string& type, const std::string& help,
                 const Read& read);
  // An option that may be repeated, or an argument that takes all that are left.
  Command& values(const std::string& name, const std::string& type, const std::string& help,
                  const ReadAll& read);
  Command& flag(const std::string& name, const std::string& help, bool& field);

  // `parse` takes the option's name and its text, as the functions of values.h do.
  template <typename Field, typename Parse>
  Command& value(const std::string& name, const std::string& type, const std::string& help,
                 Field& field, Parse parse) {
    return value(name, type, help, [=, &field](const auto& text) { field = parse(name, text); });
  }
  template <typename Field>
  Command& integer(const std::string& name, const std::string& help, Field& field, int64_t low = 1,
                   int64_t high = 1'000'000'000) {
    return value(name, "N", help,
                 [=, &field](const auto& text) { field = parse_integer(name, text, low, high); });
  }
  Command& text(const std::string& name, const std::string& type, const std::string& help,
                std::string& field);
  Command& duration(const std::string& name, const std::string& help, double& seconds);
  Command& operand(const std::string& name, const std::string& help, std::string& field);
  Command& json(bool& field);
  // Applies a function that declares options which several commands share.
  template <typename Declare, typename Group>
  Command& with(Declare declare, Group& group) {
    declare(*this, group);
    return *this;
  }
  // Adds a step that completes or checks the values, once all are read. Steps run in order.
  Command& then(const std::function<void()>& step);

  // These qualify the option that was declared last.
  Command& required();
  // For a flag, which otherwise takes any positive number for true.
  Command& without_value();
  Command& excludes(const std::string& name);
  Command& split_at_commas();

 private:
  using Steps = std::vector<std::function<void()>>;

  CLI::App& command_;
  Action& chosen_;
  std::shared_ptr<Steps> steps_ = std::make_shared<Steps>();
  CLI::Option* last_ = nullptr;
};

class Parser {
 public:
  explicit Parser(const std::string& summary);
  ~Parser();

  Command root() { return {*app_, action_}; }
  // Takes the arguments after the program's name. Throws InputError. Call it once.
  Action parse(std::vector<std::string> arguments);

 private:
  const CLI::App& chosen() const;

  Action action_;
  std::unique_ptr<CLI::App> app_;
};

}  // namespace kerntune::cli
