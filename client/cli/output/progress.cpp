#include "client/cli/output/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "client/cli/output/table.h"
#include "tuner/base/figures.h"

namespace kerntune::cli {
namespace {

constexpr double kShortestGapSeconds = 2;
constexpr double kLongestGapSeconds = 60;
constexpr long kMostColumns = 1000;
constexpr std::string_view kEraseRestOfLine = "\x1b[K";

std::string status_line(const ProgressState& state, double fraction) {
  std::string line = fmt::format("{:3}%  {}  {}", static_cast<int>(100 * fraction),
                                 clock_time(state.seconds), counted(state.trials, "trial"));
  if (state.kernels > 1) line += fmt::format("  {}/{} kernels", state.kernels_done, state.kernels);
  if (!state.detail.empty()) line += "  " + state.detail;
  return line;
}

}  // namespace

int terminal_columns() {
  // For a caller that passes standard error on to its own terminal.
  if (const char* given = std::getenv("KERNTUNE_COLUMNS"))
    return static_cast<int>(std::clamp(std::strtol(given, nullptr, 10), 0L, kMostColumns));
  const char* terminal = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (terminal != nullptr && std::string_view(terminal) == "dumb")) {
    return 0;
  }
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

ProgressDisplay::ProgressDisplay(std::ostream& out, std::function<int()> columns,
                                 std::string prefix)
    : out_(out),
      columns_(std::move(columns)),
      prefix_(std::move(prefix)),
      next_line_seconds_(kShortestGapSeconds) {}

ProgressDisplay::~ProgressDisplay() { erase_bar(); }

void ProgressDisplay::update(const ProgressState& state) {
  const double fraction = std::clamp(state.fraction, 0.0, 1.0);
  if (const int columns = columns_(); columns > 0) {
    const int cells = std::min(columns / 5, 30);
    const int filled = static_cast<int>(fraction * cells);
    std::string line = fmt::format("[{}{}] {}", std::string(filled, '#'),
                                   std::string(cells - filled, '-'), status_line(state, fraction));
    // Writing to the last column makes some terminals wrap.
    line = line.substr(0, columns - 1);
    if (line != bar_) out_ << fmt::format("\r{}{}", line, kEraseRestOfLine) << std::flush;
    bar_ = line;
  } else if (state.seconds >= next_line_seconds_) {
    note(status_line(state, fraction));
    next_line_seconds_ =
        state.seconds + std::clamp(state.seconds / 4, kShortestGapSeconds, kLongestGapSeconds);
  }
}

void ProgressDisplay::note(const std::string& line) {
  erase_bar();
  out_ << prefix_ + line + '\n' << std::flush;
}

void ProgressDisplay::erase_bar() {
  if (!bar_.empty()) out_ << '\r' << kEraseRestOfLine << std::flush;
  bar_.clear();
}

}  // namespace kerntune::cli
