#include "runtime/diagnostics/profile_report.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

namespace fh::host {
namespace {

using Json = nlohmann::ordered_json;

constexpr double giga = 1e9;
constexpr double micro = 1e-6;

/// Bytes that are not UTF-8 are replaced rather than refused, since a file's name may have them.
std::string dumped(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// The least time that the ceilings allow for a kernel's work, and which of them sets it.
struct Roofline {
  Roofline(const KernelTime& kernel, const Ceilings& ceilings) {
    const double floats = kernel.float_operations / ceilings.float_operations;
    const double integers = kernel.int8_operations / ceilings.int8_operations;
    const double memory = kernel.bytes / ceilings.bytes_read;
    seconds = std::max(floats + integers, memory);
    if (memory < seconds) bound = integers > floats ? "int8" : "f32";
  }

  double seconds;
  const char* bound = "memory";
};

struct Totals {
  Totals(const Profile& profile, const Ceilings& ceilings) {
    for (const KernelTime& kernel : profile.kernels) {
      seconds += kernel.seconds;
      waiting_seconds += kernel.waiting_seconds;
      // A kernel whose data is in a cache can beat the memory's ceiling, so the least time is capped at the
      // measured one.
      least_seconds += std::min(kernel.seconds, Roofline(kernel, ceilings).seconds);
    }
  }

  double seconds = 0;
  double waiting_seconds = 0;
  double least_seconds = 0;
};

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

std::string fixed_point(double number, int decimals) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << number;
  return text.str();
}

std::string percent(double part, double whole, int decimals = 0) {
  return fixed_point(100 * ratio(part, whole), decimals) + "%";
}

std::string time_text(double seconds) {
  return seconds < 1e-3 ? fixed_point(seconds / micro, 2) + " us" : fixed_point(seconds * 1e3, 2) + " ms";
}

/// The first `numeric` columns are set flush right.
std::string columns(const std::vector<std::vector<std::string>>& rows, size_t numeric) {
  std::vector<size_t> widths(rows[0].size());
  for (const auto& row : rows)
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  std::ostringstream text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      text << "  " << (i < numeric ? std::right : std::left) << std::setw(static_cast<int>(widths[i]))
           << row[i];
    text << "\n";
  }
  return text.str();
}

Json kernel_json(const KernelTime& kernel, const Profile& profile, const Totals& totals,
                 const Ceilings& ceilings) {
  const Roofline roofline(kernel, ceilings);
  const auto each_call = [&](double total) { return total / static_cast<double>(profile.calls); };
  return {{"label", kernel.label},
          {"lines", kernel.lines},
          {"runs", each_call(static_cast<double>(kernel.calls))},
          {"time_us", each_call(kernel.seconds / micro)},
          {"waiting_us", each_call(kernel.waiting_seconds / micro)},
          {"float_operations", each_call(kernel.float_operations)},
          {"int8_operations", each_call(kernel.int8_operations)},
          {"bytes", each_call(kernel.bytes)},
          {"share_of_time", ratio(kernel.seconds, totals.seconds)},
          {"gop_per_s", ratio(kernel.float_operations + kernel.int8_operations, kernel.seconds) / giga},
          {"gb_per_s", ratio(kernel.bytes, kernel.seconds) / giga},
          {"bound", roofline.bound},
          {"share_of_ceiling", ratio(roofline.seconds, kernel.seconds)}};
}

} // namespace

std::string as_text(const Ceilings& ceilings) {
  return "f32 ceiling: " + fixed_point(ceilings.float_operations / giga, 1) + " GFLOP/s (" +
         ceilings.float_instructions + ")\nint8 ceiling: " + fixed_point(ceilings.int8_operations / giga, 1) +
         " GOP/s (" + ceilings.int8_instructions +
         ")\nmemory ceiling: " + fixed_point(ceilings.bytes_read / giga, 1) + " GB/s read\n";
}

std::string as_text(const Profile& profile, const Ceilings& ceilings) {
  const Totals totals(profile, ceilings);
  const auto calls = static_cast<double>(profile.calls);
  std::vector<std::vector<std::string>> rows = {
      {"time", "share", "runs", "waiting", "GOP/s", "GB/s", "ceiling", "bound", "kernel", "source"}};
  for (const KernelTime& kernel : profile.kernels) {
    const Roofline roofline(kernel, ceilings);
    const double runs = static_cast<double>(kernel.calls) / calls;
    rows.push_back(
        {time_text(kernel.seconds / calls), percent(kernel.seconds, totals.seconds, 1),
         fixed_point(runs, kernel.calls % profile.calls == 0 ? 0 : 2),
         percent(kernel.waiting_seconds, kernel.seconds),
         fixed_point(ratio(kernel.float_operations + kernel.int8_operations, kernel.seconds) / giga, 1),
         fixed_point(ratio(kernel.bytes, kernel.seconds) / giga, 1),
         percent(roofline.seconds, kernel.seconds), roofline.bound, kernel.label, kernel.lines});
  }
  return "\n" + profile.name + ": " + time_text(totals.seconds / calls) + " a call (mean of " +
         std::to_string(profile.calls) + "), " + percent(totals.least_seconds, totals.seconds) +
         " of the ceilings, " + percent(totals.waiting_seconds, totals.seconds, 1) +
         " waiting at barriers\n" + columns(rows, 7);
}

std::string as_json(const Ceilings& ceilings) {
  return dumped({{"f32_gflop_per_s", ceilings.float_operations / giga},
                 {"f32_instructions", ceilings.float_instructions},
                 {"int8_gop_per_s", ceilings.int8_operations / giga},
                 {"int8_instructions", ceilings.int8_instructions},
                 {"read_gb_per_s", ceilings.bytes_read / giga}});
}

std::string as_json(std::span<const Profile> profiles, const Ceilings& ceilings) {
  Json all = Json::object();
  for (const Profile& profile : profiles) {
    const Totals totals(profile, ceilings);
    const auto calls = static_cast<double>(profile.calls);
    Json kernels = Json::array();
    for (const KernelTime& kernel : profile.kernels)
      kernels.push_back(kernel_json(kernel, profile, totals, ceilings));
    all[profile.name] = {{"calls", profile.calls},
                         {"time_us", totals.seconds / calls / micro},
                         {"waiting_us", totals.waiting_seconds / calls / micro},
                         {"share_of_ceiling", ratio(totals.least_seconds, totals.seconds)},
                         {"kernels", kernels}};
  }
  return dumped(all);
}

std::string as_trace(std::span<const Profile> profiles, const fh_launch_table& launches) {
  std::string events;
  int process = 0;
  int thread = 0;
  const auto add = [&](Json event) {
    event.update({{"pid", process}, {"tid", thread}});
    events += (events.empty() ? "\n" : ",\n") + dumped(event);
  };
  // Times are rounded to whole nanoseconds, since a viewer's own rounding would make neighbouring slices
  // overlap.
  const auto add_slice = [&](const char* name, double start, double end, const Json& details) {
    const double from = std::round(start * giga);
    add({{"ph", "X"},
         {"name", name},
         {"ts", from / 1e3},
         {"dur", (std::round(end * giga) - from) / 1e3},
         {"args", details}});
  };
  for (const Profile& profile : profiles) {
    process = thread + 1;
    for (size_t i = 0; i < profile.tracks.size(); ++i) {
      ++thread;
      if (i == 0) add({{"ph", "M"}, {"name", "process_name"}, {"args", {{"name", profile.name}}}});
      add({{"ph", "M"}, {"name", "thread_name"}, {"args", {{"name", "worker " + std::to_string(i)}}}});
      for (const Stretch& stretch : profile.tracks[i]) {
        const fh_launch_site& site = launches.sites[stretch.site];
        add_slice(site.kernel->label, stretch.start, stretch.arrival, {{"source", site.lines}});
        add_slice("waiting", stretch.arrival, stretch.release, Json::object());
      }
    }
  }
  return R"({"displayTimeUnit": "ns", "traceEvents": [)" + events + "\n]}\n";
}

} // namespace fh::host
