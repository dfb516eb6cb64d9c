#include "server/page/chart.h"

#include <cmath>

namespace kerntune::page {
namespace {

constexpr double kWidth = 440;
constexpr double kHeight = 270;
constexpr double kLeft = 58;
constexpr double kRight = kWidth - 16;
constexpr double kTop = 10;
constexpr double kBottom = kHeight - 42;
constexpr double kMostTicks = 6;

// Workers and imports supply the values, so they may be anything.
Scale drawable(Scale scale) {
  constexpr double kLargest = 1e18;
  scale.low = std::fmin(std::fmax(scale.low, scale.logarithmic ? 1 / kLargest : 0), kLargest);
  scale.high = std::fmin(scale.high, kLargest);
  if (scale.high <= 1.01 * scale.low + 1 / kLargest) scale.high = scale.low > 0 ? 2 * scale.low : 1;
  return scale;
}

double fraction_of(const Scale& scale, double value) {
  value = std::fmin(std::fmax(value, scale.low), scale.high);
  return scale.logarithmic ? std::log(value / scale.low) / std::log(scale.high / scale.low)
                           : (value - scale.low) / (scale.high - scale.low);
}

std::vector<double> even_ticks(double low, double high) {
  const double least = (high - low) / kMostTicks;
  const double power = std::pow(10, std::floor(std::log10(least)));
  const double step = power * (least > 5 * power ? 10 : least > 2 * power ? 5 : 2);
  std::vector<double> ticks;
  for (auto i = static_cast<int64_t>(std::ceil(low / step)); i * step <= high; ++i) {
    ticks.push_back(i * step);
  }
  return ticks;
}

}  // namespace

std::vector<double> ticks_of(const Scale& scale) {
  const double decades = scale.logarithmic ? std::log10(scale.high / scale.low) : 0;
  if (decades < 0.8) return even_ticks(scale.low, scale.high);
  std::vector<double> ticks;
  const int stride = static_cast<int>(std::ceil(decades / kMostTicks));
  for (int power = static_cast<int>(std::floor(std::log10(scale.low)));
       power <= std::log10(scale.high); power += stride) {
    for (const int leading : {1, 2, 5}) {
      const double tick = leading * std::pow(10, power);
      if (tick >= scale.low && tick <= scale.high && (leading == 1 || decades < 2.4)) {
        ticks.push_back(tick);
      }
    }
  }
  return ticks;
}

Chart::Chart(Scale x, Scale y) : x_(drawable(std::move(x))), y_(drawable(std::move(y))) {}

double Chart::across(double x) const { return std::lerp(kLeft, kRight, fraction_of(x_, x)); }
double Chart::down(double y) const { return std::lerp(kBottom, kTop, fraction_of(y_, y)); }

void Chart::line(const std::vector<Point>& points, std::string_view style) {
  std::string list;
  for (const auto& [x, y] : points) list += fmt::format("{:.1f},{:.1f} ", across(x), down(y));
  marks_ += Html::of(R"(<polyline class="{}" points="{}"/>)", style, list);
}

void Chart::dot(Point point, std::string_view style, std::string_view title) {
  marks_ +=
      Html::of(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="3"><title>{}</title></circle>)",
               style, across(point.x), down(point.y), title);
}

void Chart::cross(double x, std::string_view title) {
  marks_ +=
      Html::of(R"(<path class="failure" d="M{:.1f} {}l6 6m0-6l-6 6"><title>{}</title></path>)",
               across(x) - 3, kTop - 3, title);
}

Html Chart::svg(std::string_view description) const {
  Html axes;
  for (const double tick : ticks_of(x_)) {
    axes += Html::of(
        R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}">{4:g}</text>)",
        across(tick), kTop, kBottom, kBottom + 16, tick);
  }
  for (const double tick : ticks_of(y_)) {
    axes += Html::of(R"(<path class="grid" d="M{1} {0:.1f}H{2}"/>)"
                     R"(<text class="left" x="{3}" y="{0:.1f}" dy="4">{4:g}</text>)",
                     down(tick), kLeft, kRight, kLeft - 6, tick);
  }
  axes += Html::of(R"(<text x="{}" y="{}">{}</text>)", (kLeft + kRight) / 2, kHeight - 6, x_.title);
  axes += Html::of(R"svg(<text transform="rotate(-90)" x="{}" y="12">{}</text>)svg",
                   -(kTop + kBottom) / 2, y_.title);
  return Html::of(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}"><g>{}</g><g>{}</g></svg>)",
                  kWidth, kHeight, description, axes, marks_);
}

}  // namespace kerntune::page
