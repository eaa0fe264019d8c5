// The primitives of dsl/fh/core/rules.h on arrays. Each fills `out`, which comes as zeros of the result's
// type. Operands have passed the shape rules; what only the run-time sizes decide is checked here.
#pragma once

#include "compiler/reference/scalar.h"

#include <fh/formats/format.h>

#include <functional>
#include <optional>

namespace fhc::reference {

using Operands = std::span<const Array* const>;

// scalar.cpp

void map(Array& out, Operands in, fh::Function function);
void convert(Array& out, const Array& in);

// movement.cpp

void broadcast(Array& out, const Array& in);
void transpose(Array& out, const Array& in, std::span<const int64_t> permutation);
void slice(Array& out, const Array& in, int64_t axis, int64_t start, int64_t step);
void window(Array& out, const Array& in, int64_t axis, int64_t stride, int64_t dilation);
void concat(Array& out, Operands parts, int64_t axis);
void update(Array& out, const Array& target, const Array& patch, int64_t axis, int64_t start);

struct Indexing {
  const Array& indices;
  int64_t axis;
  int64_t batch_rank;
};

void gather(Array& out, const Array& in, const Indexing& by);
void scatter(Array& out, const Array& target, const Array& updates, const Indexing& by, bool accumulate);

// sums.cpp

void reduce(Array& out, const Array& in, fh::Function function);
void cumsum(Array& out, const Array& in, int64_t axis);
void top_k(Array& out, const Array& in);
void contract(Array& out, const Array& lhs, const Array& rhs);

struct AttentionOptions {
  const Array* mask; ///< may be null; -infinity hides a key just as false does
  bool causal;
  int64_t window;
  std::optional<double> scale;
  const Array* sinks = nullptr;
  /// If set, it turns the scaled scores [batch..., heads, T, S] into new ones.
  std::function<Array(const Array&)> modify = {};
};

void attention(Array& out, const Array& queries, const Array& keys, const Array& values,
               const AttentionOptions& options);

// blocks.cpp

void dequantize(Array& out, const Array& rows, const fh::Format& format);
/// Gives the left operand of a contraction whose compute type is int8, as that sees it. Each `sharing` values
/// of a row have one scale.
Array rounded_to_bytes(Array rows, int64_t sharing);

/// Gives the offset in `array` for an index into a tensor that it broadcasts to.
int64_t offset_in(const Array& array, std::span<const int64_t> index);

/// Calls `visit(offset, index)` for each element, in row-major order.
template <typename Visit>
void for_each_index(const Array& array, Visit visit) {
  Extents index(array.rank(), 0);
  for (int64_t offset = 0; offset < array.size(); ++offset) {
    visit(offset, std::as_const(index));
    for (int64_t axis = array.rank() - 1; axis >= 0 && ++index[axis] == array.shape[axis]; --axis)
      index[axis] = 0;
  }
}

} // namespace fhc::reference
