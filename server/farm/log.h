#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kerntune {

// One line of a daemon's log. It never holds a token.
struct LogRecord {
  std::string_view event;  // A fixed word for programs, such as "job_accepted".
  std::string message;     // For people. It says all that the fields do.
  std::vector<std::pair<std::string_view, std::string>> fields{};
  bool is_warning = false;
};

using Log = std::function<void(const LogRecord&)>;

}  // namespace kerntune
