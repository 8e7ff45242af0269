#include "report/chart.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"
#include "support/text.h"

namespace veritune::report {
namespace {

using Scale = Axis::Scale;

constexpr double chart_width = 850;
constexpr double chart_height = 320;
constexpr double left_margin = 74;
constexpr double bottom_margin = 42;
constexpr double thin_margin = 14;

std::string pixels(double length) {
  return fmt::format("{:.1f}", length);
}

/// Between ticks: in decades, on a logarithmic axis.
double step_of(const Axis& axis) {
  if (axis.scale == Scale::logarithmic) {
    return std::ceil(std::log10(axis.high / axis.low) / 10 - 1e-9);
  }
  const double rough = (axis.high - axis.low) / 6;
  const double decade = std::pow(10, std::floor(std::log10(rough)));
  return decade * (rough > 5 * decade ? 10 : rough > 2 * decade ? 5 : rough > decade ? 2 : 1);
}

Axis rounded(Axis axis) {
  if (axis.scale == Scale::logarithmic) {
    axis.low = std::pow(10, std::floor(std::log10(std::clamp(axis.low, 1e-30, 1e29))));
    axis.high = std::pow(10, std::ceil(std::log10(std::clamp(axis.high, 2 * axis.low, 1e30))));
  } else if (axis.scale == Scale::linear) {
    if (axis.high <= axis.low) axis.high = axis.low + 1;
    const double step = step_of(axis);
    axis.low = std::floor(axis.low / step) * step;
    axis.high = std::ceil(axis.high / step) * step;
  }
  return axis;
}

std::vector<double> ticks_of(const Axis& axis) {
  std::vector<double> ticks;
  const double step = step_of(axis);
  for (int i = 0; axis.scale != Scale::unmarked; ++i) {
    const double tick =
        axis.scale == Scale::linear ? axis.low + i * step : axis.low * std::pow(10, i * step);
    if (tick > axis.high * (1 + 1e-9)) break;
    ticks.push_back(tick);
  }
  return ticks;
}

double fraction_along(const Axis& axis, double value) {
  value = std::clamp(value, axis.low, axis.high);
  if (axis.scale == Scale::logarithmic) {
    return std::log(value / axis.low) / std::log(axis.high / axis.low);
  }
  return (value - axis.low) / (axis.high - axis.low);
}

Html text_at(Point at, const char* anchor, const std::string& text) {
  return element("text", {{"x", pixels(at.x)}, {"y", pixels(at.y)}, {"text-anchor", anchor}}, text);
}

Html upright_text(double y, const std::string& text) {
  return element("text",
                 {{"transform", fmt::format("translate(14 {:.1f}) rotate(-90)", y)},
                  {"text-anchor", "middle"}},
                 text);
}

Html rectangle(Point corner, Point size, const char* attribute, const std::string& value) {
  return element("rect", {{"x", pixels(corner.x)},
                          {"y", pixels(corner.y)},
                          {"width", pixels(size.x)},
                          {"height", pixels(size.y)},
                          {attribute, value}});
}

Html drawing(double height, const std::string& description, const Html& content) {
  return element("svg",
                 {{"viewBox", fmt::format("0 0 {} {:.0f}", chart_width, height)},
                  {"role", "img"},
                  {"aria-label", description}},
                 content);
}

/// From yellow at one allowance to dark red at the most.
std::string colour_of(double excess, double most) {
  const double heat = std::clamp(std::log(excess) / std::log(most), 0.0, 1.0);
  return fmt::format("hsl({:.0f} 90% {:.0f}%)", 52 - 56 * heat, 66 - 28 * heat);
}

}  // namespace

Chart::Chart(Axis x, Axis y) : x_(rounded(std::move(x))), y_(rounded(std::move(y))) {
  const auto rule = [&](Point from, Point to) {
    marks_ += element("polyline", {{"class", "grid"}, {"points", path({from, to})}});
  };
  for (const double tick : ticks_of(x_)) {
    rule({tick, y_.low}, {tick, y_.high});
    marks_ += text_at({place({tick, y_.low}).x, chart_height - bottom_margin + 16}, "middle",
                      fmt::format("{:g}", tick));
  }
  for (const double tick : ticks_of(y_)) {
    rule({x_.low, tick}, {x_.high, tick});
    marks_ +=
        text_at({left_margin - 6, place({x_.low, tick}).y + 4}, "end", fmt::format("{:g}", tick));
  }
  marks_ += text_at({(left_margin + chart_width) / 2, chart_height - 6}, "middle", x_.title) +
            upright_text((chart_height - bottom_margin) / 2, y_.title);
}

Point Chart::place(Point point) const {
  return {std::lerp(left_margin, chart_width - thin_margin, fraction_along(x_, point.x)),
          std::lerp(chart_height - bottom_margin, thin_margin, fraction_along(y_, point.y))};
}

std::string Chart::path(const std::vector<Point>& points) const {
  return join(points, " ",
              [&](Point it) { return pixels(place(it).x) + "," + pixels(place(it).y); });
}

void Chart::line(const std::vector<Point>& points, const std::string& classes) {
  marks_ += element("polyline", {{"class", "line " + classes}, {"points", path(points)}});
}

void Chart::area(std::vector<Point> upper, const std::vector<Point>& lower,
                 const std::string& classes) {
  upper.insert(upper.end(), lower.rbegin(), lower.rend());
  marks_ += element("polygon", {{"class", "area " + classes}, {"points", path(upper)}});
}

void Chart::dot(Point point, double radius, const std::string& classes,
                const std::string& tooltip) {
  const auto [x, y] = place(point);
  marks_ += element(
      "circle",
      {{"class", "dot " + classes}, {"cx", pixels(x)}, {"cy", pixels(y)}, {"r", pixels(radius)}},
      tagged("title", tooltip));
}

Html Chart::figure(const std::string& description, const Html& caption) const {
  return tagged("figure",
                drawing(chart_height, description, marks_) + tagged("figcaption", caption));
}

Html heat_map_figure(const diagnose::HeatMap& map) {
  constexpr double key_width = 175;
  const int64_t rows = std::ssize(map.cells) / map.width;
  const double across = std::min((chart_width - key_width - 30) / real(map.width), 28.0);
  const Point cell{across, std::min(rows == 1 ? 28 : across, 280 / real(rows))};
  const Point size{cell.x * real(map.width), cell.y * real(rows)};
  const Point corner{26, std::max((110 - size.y) / 2, 0.0)};
  double most = 2;
  for (const double excess : map.cells) {
    most = std::isfinite(excess) ? std::max(most, excess) : most;
  }

  Html cells = rectangle(corner, size, "class", "ground");
  for (int64_t i = 0; i < std::ssize(map.cells); ++i) {
    const int64_t row = i / map.width;
    if (map.cells[i] < 0.25) continue;
    cells +=
        rectangle({corner.x + cell.x * real(i % map.width), corner.y + cell.y * real(row)}, cell,
                  "fill", std::isinf(map.cells[i]) ? "#8b3fd1" : colour_of(map.cells[i], most));
  }
  Html content = classed("g", "cells", cells) + upright_text(corner.y + size.y / 2, map.rows) +
                 text_at({corner.x, corner.y + size.y + 16}, "start", map.columns);
  double top = corner.y + size.y / 2 - 30;
  for (const auto& [colour, meaning] :
       {std::pair<std::string, std::string>{colour_of(1, most), "1 allowance"},
        {colour_of(most, most), fmt::format("{:.2g} allowances", most)},
        {"#8b3fd1", "NaN or infinite"}}) {
    const double x = std::max(corner.x + size.x + 16, 150.0);
    content += rectangle({x, top}, {12, 12}, "fill", colour) +
               text_at({x + 18, top + 11}, "start", meaning);
    top += 22;
  }
  return tagged("figure", drawing(std::max(corner.y + size.y + 24, 110.0),
                                  "A heat map of the errors", content));
}

}  // namespace veritune::report
