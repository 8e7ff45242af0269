// Charts, as inline SVG.
#pragma once

#include "diagnose/findings/judgement.h"
#include "report/html.h"

namespace veritune::report {

struct Axis {
  enum class Scale : uint8_t { linear, logarithmic, unmarked };

  std::string title;
  double low;  ///< both are widened to round numbers
  double high;
  Scale scale = Scale::linear;
};

struct Point {
  double x;
  double y;
};

/// What lies beyond an axis is drawn at its end. `classes` are the page's, such as "bad".
class Chart {
 public:
  Chart(Axis x, Axis y);

  /// Where the axes meet.
  Point corner() const { return {x_.low, y_.low}; }

  void line(const std::vector<Point>& points, const std::string& classes);
  /// Between two lines.
  void area(std::vector<Point> upper, const std::vector<Point>& lower, const std::string& classes);
  void dot(Point point, double radius, const std::string& classes, const std::string& tooltip);

  Html figure(const std::string& description, const Html& caption) const;

 private:
  Point place(Point point) const;
  std::string path(const std::vector<Point>& points) const;

  Axis x_;
  Axis y_;
  Html marks_;
};

Html heat_map_figure(const diagnose::HeatMap& map);

}  // namespace veritune::report
