#include "runtime/train/predictions.h"

#include "runtime/support/reals.h"

#include <algorithm>
#include <cmath>

namespace fh::training {

void require_prediction(const fh_model& model, const fh_entry& entry, const io::Shape& shape) {
  const fh_tensor* output = host::find_named(host::outputs_of(entry), "prediction");
  if (output != nullptr && output->rank > 0 && io::is_real(host::dtype_of(*output))) {
    const io::Shape own = host::shape_of(*output, host::largest_sizes(model, entry));
    if (std::ranges::equal(std::span(own).subspan(1), shape)) return;
  }
  throw std::runtime_error("entry '" + std::string(entry.name) +
                           "' must have the output 'prediction', with floats of the shape " +
                           io::shape_text(shape) + " for each example");
}

std::string csv_line(const Cells& cells) {
  std::string line;
  for (size_t i = 0; i < cells.size(); ++i) line.append(i == 0 ? "" : ",").append(cells[i]);
  return line + "\n";
}

std::string score_text(double value) { return std::isfinite(value) ? io::rounded_text(value, 5) : ""; }

std::string aligned(std::span<const Cells> rows) {
  size_t name_width = 12;
  constexpr size_t figure_width = 11;
  for (const Cells& row : rows) name_width = std::max(name_width, row[0].size());
  std::string text;
  for (const Cells& row : rows) {
    std::string line = row[0] + std::string(name_width - row[0].size(), ' ');
    for (const std::string& figure : std::span(row).subspan(1))
      line.append(figure_width - std::min(figure.size(), figure_width - 1), ' ').append(figure);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

} // namespace fh::training
