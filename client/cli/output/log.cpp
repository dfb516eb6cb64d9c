#include "client/cli/output/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/output/results.h"
#include "tuner/base/printable.h"

namespace kerntune::cli {
namespace {

// The members of a JSON object, without its braces.
std::string json_members(const LogRecord& record) {
  Json object{{"event", record.event}, {"message", record.message}};
  for (const auto& [name, value] : record.fields) object.emplace(std::string(name), value);
  const std::string line = json_line(object);
  return line.substr(1, line.rfind('}') - 1);
}

}  // namespace

void print_error(std::string_view message) {
  const std::string_view first_line = message.substr(0, message.find('\n'));
  const bool located = first_line.find(": error: ") != std::string_view::npos;
  std::cerr << fmt::format("{}{}{}", located ? "" : "error: ", printable_lines(message),
                           message.ends_with('\n') ? "" : "\n");
}

void print_warning(std::string_view message) {
  std::cerr << "warning: " + printable(message) + '\n';
}

void silence_log() { spdlog::set_level(spdlog::level::off); }

Log start_log(LogFormat format) {
  const bool json = format == LogFormat::json;
  spdlog::set_default_logger(spdlog::stderr_logger_mt("kerntune"));
  if (json) {
    spdlog::set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})",
                        spdlog::pattern_time_type::utc);
  } else {
    spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
  }
  spdlog::set_level(spdlog::level::info);
  return [json](const LogRecord& record) {
    spdlog::log(record.is_warning ? spdlog::level::warn : spdlog::level::info, "{}",
                json ? json_members(record) : printable(record.message));
  };
}

}  // namespace kerntune::cli
