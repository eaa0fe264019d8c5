// Which format a tensor gets, and what a user is told of it.
#pragma once

#include "runtime/quantize/encoder.h"

namespace fh::quantize {

struct Choice {
  std::optional<Format> format; ///< none if the tensor stays as it is
  std::string reason;           ///< why that is not the wanted one: "holds NaN or infinity"
};

bool is_float(const io::TensorView& tensor);
/// Why no format can hold a tensor of floats; empty if one may.
std::string flaw_of(const io::TensorView& tensor);
/// A vector is one row.
Matrix matrix_of(const io::TensorView& tensor, const Format& format);
/// Chooses the format for a tensor of floats. It reads all the values, to see whether the format can hold
/// them.
Choice choose_format(const io::TensorView& tensor, const Format& wanted);

/// What became of a tensor.
struct Outcome {
  std::string name;
  io::Shape shape;
  std::string type_before;
  std::string type_after;
  int64_t bytes_before = 0;
  int64_t bytes_after = 0;
  std::optional<Loss> loss; ///< if it was quantized
  std::string reason;       ///< as in Choice
};

/// Makes the outcome of a tensor that stayed as it is.
Outcome outcome_of(const io::TensorView& tensor, const std::string& reason = "");

/// A heading, and a line for each tensor.
std::string table_of(std::span<const Outcome> outcomes);
/// One line, on the tensors that were quantized; empty if none was.
std::string summary_of(std::span<const Outcome> outcomes);
/// Gives a text such as "269.0 MB -> 76.1 MB (28.3%)".
std::string sizes_text(int64_t before, int64_t after);

} // namespace fh::quantize
