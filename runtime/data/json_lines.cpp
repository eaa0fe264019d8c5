#include "runtime/data/json_lines.h"

#include "runtime/data/lines.h"
#include "runtime/text/jinja/json_value.h"

namespace fh::training {
namespace {

constexpr std::string_view json_space = " \t\r\n";

bool take_record(const language::jinja::Value& value, const std::string& place, const TakeRecord& take) {
  try {
    return take(language::Field::root(value, "a record"), place);
  } catch (const language::Error& error) {
    throw std::runtime_error(place + ": " + error.what());
  }
}

language::jinja::Value parse_line(std::string_view line, const std::string& place) {
  try {
    return language::jinja::value_from_json(line, "");
  } catch (const language::Error& error) {
    if (line.ends_with('{') || line.ends_with('['))
      throw std::runtime_error(place +
                               ": a record must be on one line, unless the file is one JSON array of them");
    // The parser has counted this line as the first.
    const std::string_view message = error.what();
    throw std::runtime_error(place + std::string(message.substr(message.starts_with(":1:") ? 2 : 0)));
  }
}

bool is_one_array(std::string_view text) {
  const size_t first = text.find_first_not_of(json_space);
  return first != std::string_view::npos && text[first] == '[';
}

} // namespace

void for_each_record(std::string_view text, const std::string& name, const TakeRecord& take) {
  if (is_one_array(text)) {
    const language::jinja::Value all = language::jinja::value_from_json(text, name);
    for (size_t number = 0;
         const language::jinja::Value& value : all.get<language::jinja::Sequence>()->elements)
      if (!take_record(value, name + ", record " + std::to_string(++number), take)) return;
    return;
  }
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = io::take_line(text);
    if (line.find_first_not_of(json_space) == std::string_view::npos) continue;
    const std::string place = name + ":" + std::to_string(number);
    if (!take_record(parse_line(line, place), place, take)) return;
  }
}

} // namespace fh::training
