#include "runtime/train/chart.h"

#include "runtime/support/reals.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace fh::training {
namespace {

constexpr double width = 900, height = 320;
constexpr double left = 80, right = width - 70, top = 60, bottom = height - 50;
constexpr std::array<const char*, 3> colours{"#333333", "#0072b2", "#d55e00"};

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    if (c == '&' || c == '<' || c == '>')
      safe += "&#" + std::to_string(c) + ";";
    else
      safe += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return safe;
}

struct Axis {
  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  /// Widens the range by a share of itself. An empty range is widened too, so that it is safe to divide by.
  void pad(double share) {
    if (low > high) low = high = 0;
    const double least = std::max(std::abs(low) * 1e-6, 1e-12);
    const double margin = high - low > least ? (high - low) * share : std::max(least, 1.0);
    low -= margin;
    high += margin;
  }
  double share_of(double value) const { return (value - low) / (high - low); }

  /// At most seven multiples of 1, 2 or 5 times a power of ten.
  std::vector<double> ticks(double least_step) const {
    const double rough = std::max((high - low) / 6, least_step);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    double step = 10 * power;
    for (const double factor : {5, 2, 1})
      if (factor * power >= rough) step = factor * power;
    std::vector<double> values;
    for (int i = 0; i < 7; ++i)
      if (const double value = (std::ceil(low / step) + i) * step; value <= high) values.push_back(value);
    return values;
  }

  double low = HUGE_VAL;
  double high = -HUGE_VAL;
};

class Panel {
public:
  Panel(std::ostream& svg, const Chart& chart) : svg_(svg), chart_(chart) {
    for (const Line& line : chart.lines)
      for (const auto* edge : {&line.points, &line.other_edge})
        for (const Point& point : *edge) {
          if (!std::isfinite(level_of(point))) continue;
          x_.include(point.x);
          y_.include(level_of(point));
        }
    x_.pad(0);
    y_.pad(0.05);
  }

  void draw() {
    text(left, 24, R"(font-size="15" font-weight="bold")", chart_.title);
    draw_axes();
    double legend_x = left;
    for (const Line& line : chart_.lines) {
      if (line.points.empty()) continue;
      const char* colour = colours[static_cast<size_t>(line.ink)];
      draw_line(line, colour);
      svg_ << R"(<rect x=")" << legend_x << R"(" y="37" width="14" height="8" fill=")" << colour
           << (line.other_edge.empty() ? "" : R"(" fill-opacity="0.2)") << "\"/>\n";
      text(legend_x + 20, 45, "", line.label);
      legend_x += 40 + 7 * static_cast<double>(line.label.size());
    }
  }

private:
  double level_of(const Point& point) const { return chart_.is_logarithmic ? std::log10(point.y) : point.y; }
  double across(double x) const { return left + x_.share_of(x) * (right - left); }
  double down(double level) const { return bottom - y_.share_of(level) * (bottom - top); }

  void text(double x, double y, std::string_view attributes, std::string_view contents) {
    svg_ << R"(<text x=")" << x << R"(" y=")" << y << "\" " << attributes << ">" << escaped(contents)
         << "</text>\n";
  }

  void rule(Point from, Point to) {
    svg_ << R"(<path stroke="#dddddd" d="M)" << from.x << "," << from.y << " L" << to.x << "," << to.y
         << "\"/>\n";
  }

  void draw_axes() {
    for (const double level : y_.ticks(chart_.is_logarithmic ? 1 : 0)) {
      rule({left, down(level)}, {right, down(level)});
      text(left - 8, down(level) + 4, R"(text-anchor="end")",
           io::rounded_text(chart_.is_logarithmic ? std::pow(10, level) : level, 8));
    }
    for (const double x : x_.ticks(1)) {
      rule({across(x), top}, {across(x), bottom});
      text(across(x), bottom + 18, R"(text-anchor="middle" font-size="11")", chart_.x_label(std::llround(x)));
    }
    text((left + right) / 2, bottom + 38, R"(text-anchor="middle")", chart_.x_title);
  }

  void draw_line(const Line& line, const char* colour) {
    std::vector<Point> points = line.points;
    points.insert(points.end(), line.other_edge.rbegin(), line.other_edge.rend());
    std::erase_if(points, [&](const Point& point) { return !std::isfinite(level_of(point)); });
    if (points.size() == 1)
      svg_ << R"(<circle r="3" cx=")" << across(points[0].x) << R"(" cy=")" << down(level_of(points[0]))
           << R"(" fill=")" << colour << "\"/>\n";
    if (line.other_edge.empty())
      svg_ << R"(<polyline fill="none" stroke-width="1.5" stroke=")" << colour;
    else
      svg_ << R"(<polygon fill-opacity="0.2" fill=")" << colour;
    svg_ << R"(" points=")";
    for (const Point& point : points) svg_ << across(point.x) << "," << down(level_of(point)) << " ";
    svg_ << "\"/>\n";
  }

  std::ostream& svg_;
  const Chart& chart_;
  Axis x_;
  Axis y_;
};

} // namespace

std::string draw_svg(const std::vector<Chart>& charts, std::string_view caption) {
  const double caption_height = caption.empty() ? 0 : 30;
  const double total_height = caption_height + height * static_cast<double>(charts.size());
  std::ostringstream svg;
  svg << R"(<svg xmlns="http://www.w3.org/2000/svg" width=")" << width << R"(" height=")" << total_height
      << R"(" viewBox="0 0 )" << width << " " << total_height
      << R"(" font-family="sans-serif" font-size="12">)" << "\n"
      << R"(<rect width=")" << width << R"(" height=")" << total_height << R"(" fill="white"/>)" << "\n"
      << std::fixed << std::setprecision(1);
  if (!caption.empty()) svg << R"(<text x=")" << left << R"(" y="22">)" << escaped(caption) << "</text>\n";
  for (size_t i = 0; i < charts.size(); ++i) {
    svg << R"(<g transform="translate(0 )" << caption_height + height * static_cast<double>(i) << ")\">\n";
    Panel(svg, charts[i]).draw();
    svg << "</g>\n";
  }
  return svg.str() + "</svg>\n";
}

} // namespace fh::training
