// Matrices that are stored in a quantized format.
#pragma once

#include "fh/formats/formats.h"
#include "fh/ops/views.h"

namespace fh {

/// Decodes the bytes i8[N, format.row_bytes(row_length)] to an f32 matrix [N, row_length]. It is never
/// stored: its readers decode what they need. As the right operand of `contract` it runs on integers.
inline Tensor dequantize(const Operand& rows, const Format& format, int64_t row_length) {
  const Attribution here(rows);
  rules::require_valid(format);
  return detail::add_node(rows.graph(), "dequantize", rules::dequantize(rows.type(), format, row_length),
                          {rows}, text("format = ", detail::quoted(formats::spell(format))));
}

namespace detail {

/// If `x` is a dequantized matrix, transposed an even number of times, this returns that matrix. Otherwise it
/// returns an unset tensor.
constexpr Tensor quantized_matrix(const Tensor& x) {
  const List<Node>& nodes = x.graph().nodes;
  int64_t id = x.id();
  while (nodes[id].op == "transpose" && nodes[nodes[id].operands[0]].op == "transpose")
    id = nodes[nodes[id].operands[0]].operands[0];
  return nodes[id].op == "dequantize" ? Tensor(x.graph(), id) : Tensor();
}

} // namespace detail
} // namespace fh
