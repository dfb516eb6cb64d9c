#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/page/html.h"

namespace kerntune::page {

struct Scale {
  std::string title;
  double low = 0;
  double high = 1;
  bool logarithmic = false;
};

// Round values within the scale: from two to about seven.
std::vector<double> ticks_of(const Scale& scale);

// A plot as inline SVG. Each `style` is a class of style.css. What lies outside is drawn at the
// edge.
class Chart {
 public:
  struct Point {
    double x = 0;
    double y = 0;
  };

  Chart(Scale x, Scale y);

  void line(const std::vector<Point>& points, std::string_view style);
  // `title` shows under the pointer.
  void dot(Point point, std::string_view style, std::string_view title);
  // On the top edge, for what has no value.
  void cross(double x, std::string_view title);

  // `description` is for those who cannot see it.
  Html svg(std::string_view description) const;

 private:
  double across(double x) const;
  double down(double y) const;

  Scale x_;
  Scale y_;
  Html marks_;
};

}  // namespace kerntune::page
