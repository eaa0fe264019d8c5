#include "runtime/data/csv_layout.h"

#include "runtime/session/tables.h"
#include "runtime/support/excerpt.h"

namespace fh::training {
namespace {

void read_categories(const Options& options, Column& column) {
  const std::string key = "data.categories." + column.name;
  if (options.all().contains(key)) {
    column.categories = *options.integer(key, 1, INT32_MAX);
    return;
  }
  column.labels = options.list(key);
  column.learns_labels = column.labels.empty();
  column.categories = column.learns_labels ? max_labels_of(options) : std::ssize(column.labels);
  std::set<std::string_view> distinct;
  for (const std::string& label : column.labels)
    if (!distinct.insert(label).second) refuse_setting(key, "lists " + io::excerpt(label) + " twice");
}

} // namespace

int64_t max_labels_of(const Options& options) {
  return options.integer("data.max_labels", 1, INT32_MAX).value_or(1000);
}

CsvLayout::CsvLayout(const Options& options, const std::string& id_key) : id(options.list(id_key)) {
  if (const int mark = options.choice<int>("data.decimal", {"auto", "point", "comma"}); mark > 0)
    decimal_mark = mark == 1 ? '.' : ',';
}

void CsvLayout::add_columns(const Options& options, const std::string& input, const std::string& key,
                            bool are_categories) {
  for (const std::string& heading : options.list(key)) {
    Column column{.name = heading, .is_known_ahead = input.starts_with("known")};
    if (are_categories) read_categories(options, column);
    add_column(input, std::move(column));
  }
}

void CsvLayout::add_column(const std::string& input, Column column) {
  if (inputs.empty() || inputs.back().name != input) inputs.push_back({input, columns.size()});
  ++inputs.back().columns;
  columns.push_back(std::move(column));
}

const CsvLayout::Input* CsvLayout::find_input(std::string_view name) const {
  return host::find_named(std::span(inputs), name);
}

const CsvLayout::Input& CsvLayout::require_input(const fh_tensor& input) const {
  const std::string name = input.name;
  const Input* source = find_input(name);
  if (source == nullptr)
    throw std::runtime_error("the settings under data. give no column to the model's input '" + name + "'");
  const Column& first = columns[source->first_column];
  std::string given = "f32 or f64";
  bool fits = input.dtype <= FH_F32;
  if (first.categories > 0 || first.feature) given = "i32", fits = input.dtype == FH_I32;
  if (name == "empty") given = "bool", fits = input.dtype == FH_BOOL;
  if (!fits)
    throw std::runtime_error("input '" + name + "' is " + host::type_text(input) + ", but its columns give " +
                             given);
  return *source;
}

} // namespace fh::training
