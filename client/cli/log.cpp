#include "client/cli/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <iostream>

namespace kerntune::cli {

void print_error(std::string_view message) {
  const std::string_view first_line = message.substr(0, message.find('\n'));
  const bool located = first_line.find(": error: ") != std::string_view::npos;
  std::cerr << fmt::format("{}{}{}", located ? "" : "error: ", message,
                           message.ends_with('\n') ? "" : "\n");
}

void silence_log() { spdlog::set_level(spdlog::level::off); }

void start_log() {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("kerntune"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
  spdlog::set_level(spdlog::level::info);
}

void log_line(std::string_view line) { spdlog::info("{}", line); }

}  // namespace kerntune::cli
