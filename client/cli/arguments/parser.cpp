#include "client/cli/arguments/parser.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>

#include "client/cli/arguments/completion.h"
#include "tuner/base/error.h"
#include "tuner/base/version.h"

namespace kerntune::cli {
namespace {

// "kerntune db export".
std::string full_name(const CLI::App& command) {
  const CLI::App* parent = command.get_parent();
  return parent == nullptr ? command.get_name() : full_name(*parent) + " " + command.get_name();
}

Syntax syntax_of(const CLI::App& command) {
  Syntax syntax{command.get_name(), command.get_description()};
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_positional()) syntax.operand_type = option->get_type_name();
    const auto add = [&](const std::string& name) {
      syntax.options.push_back({name, option->get_expected_min() > 0, option->get_type_name(),
                                option->get_description()});
    };
    for (const std::string& name : option->get_lnames()) add("--" + name);
    for (const std::string& name : option->get_snames()) add("-" + name);
  }
  for (const CLI::App* inner : command.get_subcommands({}))
    syntax.commands.push_back(syntax_of(*inner));
  return syntax;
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
  if (arguments.front() == kCompleteWord) {
    return printing(completions(syntax_of(*app_), {arguments.begin() + 1, arguments.end()}));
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
