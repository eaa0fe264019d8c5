#include "runtime/data/table_data.h"

#include "runtime/data/csv_numbers.h"
#include "runtime/support/reals.h"
#include "runtime/support/text_file.h"

#include <algorithm>
#include <cmath>

namespace fh::training {

TableData::TableData(const DataRequest& request)
    : layout_(request.options),
      width_(request.purpose == Part::query ? layout_.features : layout_.columns.size()) {
  read(request);
  check_empty_cells(request);
  const auto rows = std::ssize(file_rows_);
  fitted_ = request.earlier;
  Hash all;
  for (int64_t row = 0; row < rows; ++row) all.add(std::to_string(hash_of(row)));
  fitted_.fingerprint = all.text();
  const auto class_of = [&](int64_t row) {
    return layout_.classifies ? static_cast<int64_t>(cell(row, layout_.features)) : 0;
  };
  split_ =
      RowSplit(request, Kind::table, {rows, class_of, std::bind_front(&TableData::hash_of, this)}, fitted_);
  settle_labels(request);
  if (request.purpose == Part::training) find_baseline();
}

void TableData::read(const DataRequest& request) {
  const std::span<const Column> columns = std::span(layout_.columns).first(width_);
  std::vector<std::string> headings = host::names_of(columns);
  headings.insert(headings.end(), layout_.id.begin(), layout_.id.end());
  const io::CsvTable table(io::read_file(request.path), request.path, headings);
  std::ranges::for_each(table.notes(), request.note);
  const auto readers = column_readers(table, columns, layout_.decimal_mark, request.real_type());
  for (const std::optional<ColumnReader>& reader : readers) labels_.push_back(reader->found_labels());

  const auto lacks_answer = [&](size_t row) {
    for (size_t column = layout_.features; column < width_; ++column) {
      const std::string_view text = table.cell(row, column);
      const bool is_listed = std::ranges::count(columns[column].labels, text) > 0;
      if (columns[column].learns_labels ? names_no_class(text) : !is_listed && io::is_missing(text))
        return true;
    }
    return false;
  };
  values_.reserve(table.rows() * width_);
  for (size_t row = 0; row < table.rows(); ++row) {
    if (lacks_answer(row)) continue;
    file_rows_.push_back(static_cast<int64_t>(row) + 1);
    for (const std::optional<ColumnReader>& reader : readers) values_.push_back(reader->read(row));
    for (size_t column = width_; column < headings.size(); ++column)
      ids_.emplace_back(table.cell(row, column));
  }
  if (file_rows_.empty()) table.fail(0, layout_.features, "the column has no value here or in any other row");
  if (const size_t count = table.rows() - file_rows_.size(); count > 0)
    request.note(table.name() + " has " + counted(count, "row") + " with nothing to predict in " +
                 io::excerpt(layout_.answers()[0].name) + "; such rows are left out");
}

void TableData::check_empty_cells(const DataRequest& request) const {
  const auto takes = [&](const char* name) {
    return host::find_named(host::inputs_of(request.entry), name) != nullptr;
  };
  const CsvLayout::Input* numbers = layout_.find_input("numbers");
  if (numbers == nullptr || !takes("numbers") || takes("empty")) return;
  for (int64_t row = 0; row < std::ssize(file_rows_); ++row)
    for (size_t column = 0; column < numbers->columns; ++column)
      if (std::isnan(cell(row, column)))
        throw std::runtime_error(request.path.string() + ": row " + std::to_string(file_rows_[row]) +
                                 " has no value in " + io::excerpt(layout_.columns[column].name) +
                                 ", and the model has no input 'empty'");
}

uint64_t TableData::hash_of(int64_t row) const {
  Hash hash;
  for (size_t column = 0; column < width_; ++column) {
    const double value = cell(row, column);
    if (layout_.columns[column].learns_labels && !std::isnan(value))
      hash.add(io::lower_case(labels_[column].text_of(value)));
    else
      hash.add(std::as_bytes(std::span(&value, 1)));
  }
  for (size_t i = 0; i < layout_.id.size(); ++i) hash.add(ids_[row * layout_.id.size() + i]);
  return hash.value();
}

void TableData::settle_labels(const DataRequest& request) {
  for (size_t column = 0; column < width_; ++column) {
    const Column& kind = layout_.columns[column];
    if (!kind.learns_labels) continue;
    // A class needs a number even if only the test has it, since the loss is taken there too.
    const bool is_feature = column < layout_.features;
    if (request.purpose == Part::training)
      for (const int64_t row : split_.rows(is_feature ? Part::training : Part::query))
        if (!std::isnan(cell(row, column))) labels_[column].meet_in_training(cell(row, column));
    fitted_.labels[kind.name] = labels_[column].settle(kind, request.earlier);
    mention_unknown_labels(column, request.note);
  }
  if (layout_.classifies && classes().empty())
    throw std::runtime_error("the weights do not name the classes; list them in data.categories." +
                             layout_.answers()[0].name);
}

void TableData::mention_unknown_labels(size_t column, const Note& note) const {
  std::set<std::string> unknown;
  for (const int64_t row : split_.rows(Part::query))
    if (!std::isnan(cell(row, column)) && number_of(row, column) < 0)
      unknown.insert(labels_[column].text_of(cell(row, column)));
  if (unknown.empty()) return;
  constexpr int max_named = 10;
  std::string names;
  for (int count = 0; const std::string& label : unknown)
    if (count++ < max_named) names.append(names.empty() ? "" : ", ").append(io::excerpt(label));
  note("the column " + io::excerpt(layout_.columns[column].name) + " has " +
       counted(std::ssize(unknown), "label") + " that training never saw" +
       (column < layout_.features ? ", taken as empty: " : ": ") + names +
       (unknown.size() > max_named ? " and more" : ""));
}

void TableData::find_baseline() {
  fitted_.baseline.clear();
  if (!layout_.classifies) {
    InputSpreads all = spreads();
    for (const Spread& spread : all["target"]) fitted_.baseline.push_back(spread.mean());
    return;
  }
  std::vector<int64_t> counts(classes().size());
  for (const int64_t row : split_.rows(Part::training)) ++counts[number_of(row, layout_.features)];
  fitted_.baseline.push_back(static_cast<double>(std::ranges::max_element(counts) - counts.begin()));
}

int64_t TableData::number_of(int64_t row, size_t column) const {
  const double value = cell(row, column);
  if (std::isnan(value)) return -1;
  return layout_.columns[column].learns_labels ? labels_[column].number_of(value)
                                               : static_cast<int64_t>(value);
}

io::Shape TableData::row_shape(const fh_tensor& input) const {
  const CsvLayout::Input& source = layout_.require_input(input);
  if (source.first_column >= width_)
    throw std::runtime_error("the input '" + source.name + "' is not known for a prediction");
  return source.name == "label" ? io::Shape{} : io::Shape{static_cast<int64_t>(source.columns)};
}

void TableData::write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const {
  const CsvLayout::Input& source = *layout_.find_input(input.name);
  const int64_t at = split_.rows(part)[example];
  for (size_t i = 0; i < source.columns; ++i) {
    const size_t column = source.first_column + i;
    const double value = cell(at, column);
    if (input.dtype == FH_BOOL) {
      row[i] = static_cast<std::byte>(std::isnan(value));
    } else if (const int64_t categories = layout_.columns[column].categories; categories > 0) {
      const int64_t number = number_of(at, column);
      io::store_real(row, FH_I32, i, static_cast<double>(number < 0 ? categories : number));
    } else {
      io::store_real(row, host::dtype_of(input), i, std::isnan(value) ? 0 : value);
    }
  }
}

std::optional<io::Shape> TableData::prediction_shape() const {
  return io::Shape{layout_.classifies ? layout_.answers()[0].categories : std::ssize(layout_.answers())};
}

InputSpreads TableData::spreads() const {
  InputSpreads spreads;
  for (const char* name : {"numbers", "target"}) {
    const CsvLayout::Input* input = layout_.find_input(name);
    if (input == nullptr) continue;
    std::vector<Spread>& columns = spreads[name] = std::vector<Spread>(input->columns);
    for (const int64_t row : split_.rows(Part::training))
      for (size_t i = 0; i < columns.size(); ++i)
        if (const double value = cell(row, input->first_column + i); !std::isnan(value))
          columns[i].add(value);
  }
  return spreads;
}

std::vector<std::string> TableData::classes() const {
  const Column& column = layout_.answers()[0];
  if (column.learns_labels)
    return fitted_.labels.contains(column.name) ? fitted_.labels.at(column.name) : column.labels;
  std::vector<std::string> names = column.labels;
  while (std::ssize(names) < column.categories) names.push_back(std::to_string(names.size()));
  return names;
}

std::vector<std::string> TableData::id_of(Part part, int64_t example) const {
  const int64_t row = split_.rows(part)[example];
  if (layout_.id.empty()) return {std::to_string(file_rows_[row])};
  const auto first = ids_.begin() + row * std::ssize(layout_.id);
  return {first, first + std::ssize(layout_.id)};
}

double TableData::answer(Part part, int64_t example, size_t index) const {
  const int64_t row = split_.rows(part)[example];
  return layout_.classifies ? static_cast<double>(number_of(row, layout_.features))
                            : cell(row, layout_.features + index);
}

std::string TableData::class_name(Part part, int64_t example) const {
  const double value = cell(split_.rows(part)[example], layout_.features);
  const Column& column = layout_.answers()[0];
  if (column.learns_labels) return labels_[layout_.features].text_of(value);
  return column.labels.empty() ? std::to_string(std::llround(value))
                               : column.labels[static_cast<size_t>(value)];
}

} // namespace fh::training
