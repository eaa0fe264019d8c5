#include "runtime/data/table_layout.h"

#include "runtime/data/column_reader.h"
#include "runtime/data/csv_numbers.h"
#include "runtime/support/text_file.h"

#include <algorithm>
#include <utility>

namespace fh::training {
namespace {

enum class Role : uint8_t { number, category, empty, id, free_text };

bool is_named_as_id(const std::string& heading) {
  const std::string name = io::lower_case(heading);
  // "OrderID" names an id, and "AMOUNT_PAID" does not.
  const bool ends_in_capitals =
      heading.ends_with("ID") && name.size() > 2 && name.end()[-3] == heading.end()[-3];
  return name == "id" || name.ends_with("_id") || name.ends_with(" id") || heading.ends_with("Id") ||
         ends_in_capitals;
}

/// pandas gives these names to the rows' old numbers, which betray how the table was once sorted.
bool is_named_as_index(const std::string& heading) {
  return heading == "index" || heading == "level_0" || heading.starts_with("Unnamed: 0");
}

Role role_of(const io::CsvTable& table, size_t column, const std::string& heading, int64_t max_labels) {
  // The set stops growing past the limit, since more would not change the result.
  std::set<std::string_view> distinct;
  int64_t filled = 0, numbers = 0;
  bool counts_rows = true, is_index = is_named_as_index(heading);
  const std::optional<int64_t> first = io::parse_whole_number(table.cell(0, column));
  for (size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = table.cell(row, column);
    counts_rows = counts_rows && (first == 0 || first == 1) &&
                  io::parse_whole_number(cell) == *first + static_cast<int64_t>(row);
    is_index = is_index && io::parse_whole_number(cell);
    if (io::is_missing(cell)) continue;
    ++filled;
    numbers += io::is_number(cell) ? 1 : 0;
    if (std::ssize(distinct) <= max_labels) distinct.insert(cell);
  }
  if (filled == 0) return Role::empty;
  if (counts_rows || is_index) return Role::id;
  const bool repeats = std::ssize(distinct) <= std::min(max_labels, std::max<int64_t>(filled / 2, 2));
  if (is_named_as_id(heading)) return repeats ? Role::category : Role::id;
  // Among numbers, other cells are mistakes, which `train` will name.
  if (10 * numbers >= (repeats ? 9 : 5) * filled) return Role::number;
  return repeats ? Role::category : Role::free_text;
}

void add_list(io::Settings& settings, const std::string& key, const auto& elements) {
  for (size_t index = 0; const std::string& element : elements)
    settings[key + "." + std::to_string(index++)] = element;
}

void describe_features(io::Settings& found, std::string_view bytes, const io::CsvTable& answers,
                       const std::vector<std::string>& taken, const Options& given, const Note& note) {
  std::vector<std::string> headings = answers.headings();
  std::erase_if(headings, [&](const std::string& heading) {
    const auto is_it = [&](const std::string& name) {
      return io::lower_case(name) == io::lower_case(heading);
    };
    return heading.empty() || std::ranges::any_of(taken, is_it);
  });
  std::vector<std::string> wanted = headings;
  wanted.insert(wanted.end(), taken.begin(), taken.end());
  const io::CsvTable table(bytes, answers.name(), wanted);

  std::map<Role, std::vector<std::string>> by_role;
  for (size_t column = 0; column < headings.size(); ++column) {
    const bool is_listed = !given.list("data.categories." + headings[column]).empty();
    by_role[is_listed ? Role::category : role_of(table, column, headings[column], max_labels_of(given))]
        .push_back(headings[column]);
  }
  add_list(found, "data.numbers", by_role[Role::number]);
  add_list(found, "data.categorical", by_role[Role::category]);
  const std::map<Role, const char*> words{{Role::number, "numbers"},
                                          {Role::category, "categories"},
                                          {Role::empty, "left out, as empty"},
                                          {Role::id, "left out, as naming the rows"},
                                          {Role::free_text, "left out, as text or dates that seldom repeat"}};
  for (const auto& [role, names] : by_role) {
    std::string list;
    for (const std::string& name : names) list.append(list.empty() ? "" : ", ").append(io::excerpt(name));
    if (!list.empty()) note(table.name() + ": " + words.at(role) + ": " + list);
  }
}

void describe_classes(io::Settings& found, const io::CsvTable& table, const std::string& label,
                      const Options& given) {
  std::set<std::string> classes;
  for (size_t row = 0; row < table.rows(); ++row) {
    if (!names_no_class(table.cell(row, 0))) classes.insert(label_of_cell(table.cell(row, 0)));
    if (std::ssize(classes) > max_labels_of(given))
      table.fail(row, 0,
                 "there are more classes than data.max_labels; to predict a number, name it in data.targets");
  }
  if (classes.size() < 2) table.fail(0, 0, "the column has fewer than two classes");
  add_list(found, "data.categories." + label, classes);
}

} // namespace

TableLayout::TableLayout(const Options& options)
    : CsvLayout(options, "data.id"), classifies(options.text("data.label").has_value()) {
  for (const char* key :
       {"data.history", "data.horizon", "data.time", "data.series", "data.observed", "data.known",
        "data.static", "data.quantiles", "data.calendar", "data.gaps", "data.missing"})
    if (!options.list(key).empty()) refuse_setting(key, "is for a series, and the model is of a table");
  if (scaling_mode_of(options) == ScalingMode::window)
    refuse_setting("data.scaling", R"(can be "window" only for a series)");
  if (classifies == !options.list("data.targets").empty())
    refuse_setting("data.label", "or else data.targets must name what to predict");

  add_columns(options, "numbers", "data.numbers", false);
  if (!columns.empty()) inputs.push_back({"empty", 0, columns.size()});
  add_columns(options, "categories", "data.categorical", true);
  features = columns.size();
  add_columns(options, "label", "data.label", true);
  add_columns(options, "target", "data.targets", false);
  for (const Column& answer : answers())
    if (std::ranges::count(std::span(columns).first(features), answer.name, &Column::name) > 0)
      refuse_setting(classifies ? "data.label" : "data.targets",
                     "names " + io::excerpt(answer.name) + ", which cannot also be a feature");
}

io::Settings describe_table(const std::filesystem::path& path, const Options& given, const Note& note) {
  const std::optional<std::string> label = given.text("data.label");
  std::vector<std::string> taken = label ? std::vector{*label} : given.list("data.targets");
  if (taken.empty()) refuse_setting("data.label", "or else data.targets must name what to predict");
  for (const std::string& id : given.list("data.id")) taken.push_back(id);

  const std::string bytes = io::read_file(path);
  const io::CsvTable table(bytes, path, taken);
  io::Settings found;
  if (given.list("data.numbers").empty() && given.list("data.categorical").empty())
    describe_features(found, bytes, table, taken, given, note);
  if (label && given.list("data.categories." + *label).empty()) describe_classes(found, table, *label, given);
  return found;
}

} // namespace fh::training
