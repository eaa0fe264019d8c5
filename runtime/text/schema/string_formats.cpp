#include "runtime/text/schema/string_formats.h"

namespace fh::language::schema {
namespace {

/// RFC 3339 has the dates, times and durations.
std::string date_pattern() {
  const std::string day =
      R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  const std::string leap_year = R"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)";
  return R"((\d{4}-()" + day + ")|(" + leap_year + ")-02-29)";
}

std::string time_pattern() {
  const std::string minutes = R"(([01]\d|2[0-3]):[0-5]\d)";
  return minutes + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + minutes + ")";
}

std::string duration_pattern() {
  const std::string time = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  return R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)()" + time + ")?|" + time + R"(|\d+W))";
}

std::string ipv4_pattern() {
  const std::string byte = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  return byte + R"((\.)" + byte + "){3}";
}

/// An address has eight groups, of which :: stands for one or more. The last two may be spelt as in IPv4.
std::string ipv6_pattern() {
  const std::string group = "[0-9A-Fa-f]{1,4}";
  const auto last_groups = [&](int count) -> std::string {
    if (count < 2) return count == 1 ? group : "";
    return "(" + group + ":){" + std::to_string(count - 2) + "}(" + group + ":" + group + "|" +
           ipv4_pattern() + ")";
  };
  const auto first_groups = [&](int most) {
    return "((" + group + ":){0," + std::to_string(most - 1) + "}" + group + ")?";
  };
  std::string pattern = last_groups(8) + "|::" + last_groups(7);
  for (int after = 0; after < 7; ++after)
    pattern.append("|").append(first_groups(7 - after)).append("::").append(last_groups(after));
  return pattern;
}

} // namespace

const std::map<std::string, StringFormat>& string_formats() {
  static const std::map<std::string, StringFormat> formats = [] {
    const std::string label = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?";
    const std::string word = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+";
    std::map<std::string, StringFormat> all = {
        {"date", {date_pattern()}},
        {"date-time", {date_pattern() + "T" + time_pattern()}},
        {"duration", {duration_pattern()}},
        {"email", {word + R"((\.)" + word + ")*@" + label + R"((\.)" + label + ")+", 254}},
        {"hostname", {label + R"((\.)" + label + ")*", 253}},
        {"ipv4", {ipv4_pattern()}},
        {"ipv6", {ipv6_pattern()}},
        {"time", {time_pattern()}},
        {"uuid", {"[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"}},
    };
    for (auto& [name, format] : all) format.pattern = "^(" + format.pattern + ")$";
    return all;
  }();
  return formats;
}

} // namespace fh::language::schema
