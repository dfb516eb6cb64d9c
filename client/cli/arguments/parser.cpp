#include "client/cli/arguments/parser.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <sstream>

#include "tuner/base/error.h"
#include "tuner/base/version.h"
#include "tuner/search/strategy.h"

namespace kerntune::cli {
namespace {

// "kerntune db export".
std::string full_name(const CLI::App& command) {
  const CLI::App* parent = command.get_parent();
  return parent == nullptr ? command.get_name() : full_name(*parent) + " " + command.get_name();
}

// With their dashes.
std::vector<std::string> names_of(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  for (const std::string& name : option.get_snames()) names.push_back("-" + name);
  return names;
}

const CLI::Option* option_with_value(const CLI::App& command, const std::string& word) {
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_expected_min() > 0 && std::ranges::count(names_of(*option), word) > 0)
      return option;
  }
  return nullptr;
}

std::string completion(const std::string& prefix, const std::string& word,
                       const std::string& help = "") {
  if (!word.starts_with(prefix)) return "";
  return help.empty() ? word + '\n' : fmt::format("{}\t{}\n", word, help);
}

// `type` is the value's name in the help, which may list its choices: "warm|cold".
std::string value_completions(std::string type, const std::string& prefix) {
  if (type.empty() || type == "FILE" || type == "PATH" || type == "OUT") return ":files\n";
  if (type == "DEVICE") type = "cpu|cuda|opencl";
  if (type == "STRATEGY") type = fmt::format("{}", fmt::join(strategy_names(), "|"));
  if (type.find('|') == std::string::npos) return "";
  std::string lines;
  std::istringstream choices(type);
  for (std::string choice; std::getline(choices, choice, '|');) lines += completion(prefix, choice);
  return lines;
}

// What the last of `words` could become, one a line, with a tab and its help if it has any. The
// line ":files" alone leaves it to the shell. The shells' scripts only ask the program, with
// `kerntune __complete WORD...`, so they cannot fall behind it.
std::string completions(const CLI::App& root, const std::vector<std::string>& words) {
  const CLI::App* command = &root;
  const CLI::Option* awaits_value = nullptr;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    // Bash makes three words of "--device=cpu".
    if (words[i] == "=" && awaits_value != nullptr) continue;
    awaits_value = option_with_value(*command, words[i]);
    const std::vector<const CLI::App*> commands = command->get_subcommands({});
    if (commands.empty()) continue;
    const auto inner = std::ranges::find(commands, words[i], &CLI::App::get_name);
    if (inner == commands.end()) return "";
    command = *inner;
  }
  const std::string last = words.empty() || words.back() == "=" ? "" : words.back();
  if (awaits_value != nullptr) return value_completions(awaits_value->get_type_name(), last);
  // It also makes three of "cpu:avx2".
  if (last == ":" || (words.size() > 1 && words[words.size() - 2] == ":")) return "";

  std::string lines;
  for (const CLI::Option* option : command->get_options()) {
    if (last.starts_with('-')) {
      for (const std::string& name : names_of(*option))
        lines += completion(last, name, option->get_description());
    } else if (option->get_positional()) {
      return value_completions(option->get_type_name(), last);
    }
  }
  for (const CLI::App* inner : command->get_subcommands({})) {
    lines += completion(last, inner->get_name(), inner->get_description());
  }
  return lines;
}

}  // namespace

Action printing(const std::string& text) {
  return [text] {
    std::cout << text;
    return kExitDone;
  };
}

Command Command::add(const std::string& name, const std::string& summary, const Action& action) {
  Command added(*command_.add_subcommand(name, summary), chosen_);
  added.command_.require_subcommand(action ? 0 : 1);
  added.command_.callback([steps = added.steps_] {
    for (const auto& step : *steps) step();
  });
  if (action) added.then([&chosen = chosen_, action] { chosen = action; });
  return added;
}

Command& Command::examples(const std::vector<std::string>& arguments) {
  std::string text = "Examples:";
  for (const std::string& line : arguments) {
    text += fmt::format("\n  {} {}", full_name(command_), line);
  }
  command_.footer(text);
  return *this;
}

Command& Command::value(const std::string& name, const std::string& type, const std::string& help,
                        const Read& read) {
  const auto on_value = [name, read](const std::string& text) {
    // It is nearly always a shell variable that was not set.
    if (text.empty()) throw InputError(fmt::format("the value of {} is empty", name));
    read(text);
  };
  last_ = command_.add_option_function<std::string>(name, on_value, help)->type_name(type);
  return *this;
}

Command& Command::values(const std::string& name, const std::string& type, const std::string& help,
                         const ReadAll& read) {
  last_ = command_.add_option_function<std::vector<std::string>>(name, read, help)->type_name(type);
  if (name.starts_with('-')) last_->allow_extra_args(false);
  return *this;
}

Command& Command::flag(const std::string& name, const std::string& help, bool& field) {
  last_ = command_.add_flag_callback(
      name, [&field] { field = true; }, help);
  return *this;
}

Command& Command::text(const std::string& name, const std::string& type, const std::string& help,
                       std::string& field) {
  return value(name, type, help, [&field](const std::string& text) { field = text; });
}

Command& Command::duration(const std::string& name, const std::string& help, double& seconds) {
  return value(name, "TIME", help, [name, &seconds](const std::string& text) {
    seconds = seconds_in(parse_duration(name, text));
  });
}

Command& Command::operand(const std::string& name, const std::string& help, std::string& field) {
  return text(name, "", help, field).required();
}

Command& Command::json(bool& field) {
  return flag("--json", "Print one JSON object a line", field);
}

Command& Command::then(const std::function<void()>& step) {
  steps_->push_back(step);
  return *this;
}

Command& Command::without_value() {
  last_->disable_flag_override();
  return *this;
}

Command& Command::required() {
  last_->required();
  return *this;
}

Command& Command::excludes(const std::string& name) {
  last_->excludes(name);
  return *this;
}

Command& Command::split_at_commas() {
  last_->delimiter(',');
  return *this;
}

Parser::Parser(const std::string& summary) : app_(std::make_unique<CLI::App>(summary, "kerntune")) {
  app_->set_version_flag("--version", std::string(version()), "Print the version and exit");
  app_->require_subcommand(1);
}

Parser::~Parser() = default;

Action Parser::parse(std::vector<std::string> arguments) {
  if (arguments.empty()) throw InputError("give a command\n\n" + app_->help());
  if (arguments.front() == "__complete") {
    return printing(completions(*app_, {arguments.begin() + 1, arguments.end()}));
  }
  if (arguments.front() == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  const std::string first = arguments.front();
  std::ranges::reverse(arguments);  // As CLI11 takes them.
  try {
    app_->parse(arguments);
  } catch (const CLI::CallForHelp&) {
    const CLI::App* parent = chosen().get_parent();
    return printing(chosen().help(parent == nullptr ? "" : full_name(*parent)));
  } catch (const CLI::CallForVersion&) {
    return printing(fmt::format("kerntune {}\n", version()));
  } catch (const CLI::ParseError& error) {
    if (&chosen() == app_.get()) {
      throw InputError(fmt::format("'{}' is not a command; see `kerntune --help`", first));
    }
    throw InputError(fmt::format("{}; see `{} --help`", error.what(), full_name(chosen())));
  }
  return action_;
}

const CLI::App& Parser::chosen() const {
  const CLI::App* command = app_.get();
  while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
  return *command;
}

}  // namespace kerntune::cli
