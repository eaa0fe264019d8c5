#include "runtime/quantize/outcome.h"

#include "fh/formats/formats.h"
#include "runtime/core/runtime.h"
#include "runtime/quantize/span_encoder.h"
#include "runtime/support/reals.h"

#include <iomanip>
#include <sstream>

namespace fh::quantize {
namespace {

std::string percent(double share) { return io::rounded_text(100 * share, 3) + "%"; }

std::string size_text(int64_t bytes) {
  if (bytes < 1000) return std::to_string(bytes) + " B";
  auto size = static_cast<double>(bytes) / 1000;
  const char* unit = "kMGT";
  for (; size >= 999.95 && unit[1] != '\0'; ++unit) size /= 1000;
  return (std::ostringstream() << std::fixed << std::setprecision(1) << size << ' ' << *unit << 'B').str();
}

} // namespace

bool is_float(const io::TensorView& tensor) {
  const std::optional<fh_dtype> dtype = io::find_dtype(tensor.type);
  return dtype && io::is_real(*dtype);
}

std::string flaw_of(const io::TensorView& tensor) {
  if (tensor.bytes.empty()) return "is empty";
  const int64_t found =
      fh_find_not_finite(tensor.bytes.data(), *io::find_dtype(tensor.type), io::element_count(tensor.shape));
  return found >= 0 ? "holds NaN or infinity" : "";
}

Matrix matrix_of(const io::TensorView& tensor, const Format& format) {
  return {tensor.bytes, *io::find_dtype(tensor.type),
          tensor.shape.size() < 2 ? io::element_count(tensor.shape) : format.row_length(tensor.shape)};
}

Choice choose_format(const io::TensorView& tensor, const Format& wanted) {
  if (const std::string flaw = flaw_of(tensor); !flaw.empty()) return {.reason = flaw};
  const Matrix matrix = matrix_of(tensor, wanted);
  Choice choice{formats::fitting(wanted, matrix.row_length)};
  if (choice.format != wanted)
    choice.reason = "has rows of " + std::to_string(matrix.row_length) + ", which are not whole " +
                    std::string(wanted.name.view()) + " blocks of " + std::to_string(wanted.values);
  if (!choice.format) return choice;
  const float reach = reach_of(BlockLayout(*choice.format));
  if (largest_magnitude(matrix) <= reach) return choice;
  return {.reason = "holds a value past " + io::rounded_text(reach, 3) + ", the limit of " +
                    std::string(choice.format->name.view())};
}

Outcome outcome_of(const io::TensorView& tensor, const std::string& reason) {
  const int64_t bytes = std::ssize(tensor.bytes);
  return {tensor.name, tensor.shape, tensor.type, tensor.type, bytes, bytes, std::nullopt, reason};
}

std::string table_of(std::span<const Outcome> outcomes) {
  using Row = std::array<std::string, 9>;
  std::vector<Row> rows = {{"tensor", "shape", "from", "to", "before", "after", "error", "largest", "note"}};
  for (const Outcome& each : outcomes)
    rows.push_back({each.name, io::shape_text(each.shape), each.type_before, each.type_after,
                    size_text(each.bytes_before), size_text(each.bytes_after),
                    each.loss ? percent(each.loss->relative()) : "",
                    each.loss ? io::rounded_text(each.loss->largest_error, 3) : "", each.reason});

  std::array<size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows)
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  std::string table;
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) table.append(row[i]).append(widths[i] + 2 - row[i].size(), ' ');
    table.erase(table.find_last_not_of(' ') + 1).append("\n");
  }
  return table;
}

std::string summary_of(std::span<const Outcome> outcomes) {
  Loss loss;
  int64_t count = 0, before = 0, after = 0;
  const Outcome* worst = nullptr;
  for (const Outcome& each : outcomes) {
    if (!each.loss) continue;
    loss += *each.loss;
    count += 1, before += each.bytes_before, after += each.bytes_after;
    if (worst == nullptr || each.loss->relative() > worst->loss->relative()) worst = &each;
  }
  if (worst == nullptr) return "";
  return "quantized " + std::to_string(count) + (count == 1 ? " tensor, " : " tensors, ") +
         sizes_text(before, after) + ", with an error of " + percent(loss.relative()) + "; the most is " +
         percent(worst->loss->relative()) + ", in '" + worst->name + "'";
}

std::string sizes_text(int64_t before, int64_t after) {
  const std::string sizes = size_text(before) + " -> " + size_text(after);
  return before == 0 ? sizes
                     : sizes + " (" + percent(static_cast<double>(after) / static_cast<double>(before)) + ")";
}

} // namespace fh::quantize
