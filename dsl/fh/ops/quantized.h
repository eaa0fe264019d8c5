// Matrices that are stored in a quantized format.
#pragma once

#include "fh/formats/formats.h"
#include "fh/ops/views.h"

namespace fh {

/// Decodes the bytes i8[N, format.row_bytes(row_length)] to an f32 matrix [N, row_length]. It is never
/// stored: its readers decode what they need. As the right operand of `contract` it runs on integers,
/// unless its codes are floats.
inline Tensor dequantize(const Operand& rows, const Format& format, int64_t row_length) {
  const Attribution here(rows);
  if (!formats::is_known(format)) rules::require_valid(format);
  return detail::add_node(rows.graph(), "dequantize", rules::dequantize(rows.type(), format, row_length),
                          {rows}, text("format = ", detail::quoted(formats::spell(format))));
}

namespace detail {

constexpr bool decodes_integers(const Node& node) {
  return node.op == "dequantize" && node.attributes != text("format = ", quoted(formats::fp8().name));
}

/// Tells whether the node picks matrices from a quantized stack, each of which begins at a panel on any
/// target.
constexpr bool picks_quantized_matrices(const List<Node>& nodes, const Node& node) {
  if (node.op != "gather") return false;
  const Node& stack = nodes[node.operands[0]];
  if (stack.op != "reshape" || stack.type->rank() != 3 || node.attributes != "axis = 0, batch_rank = 0")
    return false;
  const Node& matrix = nodes[stack.operands[0]];
  return decodes_integers(matrix) && matrix.type->extent(1) == stack.type->extent(2) &&
         stack.type->extent(1).value() % Format::unit == 0;
}

/// If `x` is picked from a quantized stack, or is a dequantized matrix that is transposed an even number of
/// times, this returns it without those transposes. Otherwise it returns an unset tensor.
constexpr Tensor quantized_matrix(const Tensor& x) {
  const List<Node>& nodes = x.graph().nodes;
  int64_t id = x.id();
  if (picks_quantized_matrices(nodes, nodes[id])) return x;
  while (nodes[id].op == "transpose" && nodes[nodes[id].operands[0]].op == "transpose")
    id = nodes[nodes[id].operands[0]].operands[0];
  return decodes_integers(nodes[id]) ? Tensor(x.graph(), id) : Tensor();
}

} // namespace detail
} // namespace fh
