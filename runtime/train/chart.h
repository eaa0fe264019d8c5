// Line charts, as SVG.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace fh::training {

struct Point {
  double x = 0;
  double y = 0;
};

enum class Ink : uint8_t { dark, blue, orange };

struct Line {
  std::string label;
  Ink ink = Ink::dark;
  std::vector<Point> points; // those that are not finite are passed over
  /// If there are any, the line is a band from `points` to these.
  std::vector<Point> other_edge;
};

struct Chart {
  std::string title;
  std::string x_title;
  std::vector<Line> lines;
  /// Gives the label of a tick on the x axis, where ticks lie at whole numbers.
  std::function<std::string(int64_t x)> x_label = [](int64_t x) { return std::to_string(x); };
  bool is_logarithmic = false;
};

/// The charts, one below another and below a caption if there is one. Titles and labels may be any text.
std::string draw_svg(const std::vector<Chart>& charts, std::string_view caption = {});

} // namespace fh::training
