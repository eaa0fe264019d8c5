// The primitives that combine the elements along an axis.
#include "compiler/reference/primitives.h"

#include <cmath>
#include <numeric>

namespace fhc::reference {
namespace {

using fh::Function;

double dot(const Number* a, const Number* b, int64_t length) {
  double sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += a[i].real * b[i].real;
  return sum;
}

/// Gives a row along the last axis. All the other axes together number the rows.
const Number* row_of(const Array& array, int64_t row) {
  return array.elements.data() + (row * array.shape.back());
}

/// Gives what is added to the score of a key, which is -infinity if the query does not see it.
double bias_of(const AttentionOptions& options, int64_t distance, int64_t mask_offset) {
  if (options.causal && (distance < 0 || (options.window != 0 && distance >= options.window)))
    return -HUGE_VAL;
  if (options.mask == nullptr) return 0;
  const Number mask = options.mask->elements[mask_offset];
  if (options.mask->dtype != fh::boolean) return mask.real;
  return mask.integer != 0 ? 0 : -HUGE_VAL;
}

struct ScoredValue {
  double score;
  const Number* value;
};

void add_softmax_mixture(std::span<Number> out, const std::vector<ScoredValue>& seen) {
  double largest = -HUGE_VAL;
  for (const ScoredValue& one : seen) largest = std::max(largest, one.score);
  double total = 0;
  for (const ScoredValue& one : seen) total += std::exp(one.score - largest);
  for (const ScoredValue& one : seen) {
    const double weight = std::exp(one.score - largest) / total;
    for (size_t i = 0; i < out.size(); ++i) out[i].real += weight * one.value[i].real;
  }
}

} // namespace

void reduce(Array& out, const Array& in, Function function) {
  if (function == Function::max) std::ranges::fill(out.elements, lowest(in.dtype));
  if (function == Function::min) std::ranges::fill(out.elements, highest(in.dtype));
  for_each_index(in, [&](int64_t offset, const Extents& index) {
    Number& total = out.elements[offset_in(out, index)];
    total = apply(function, in.dtype, total, in.elements[offset]);
  });
}

void cumsum(Array& out, const Array& in, int64_t axis) {
  out = in;
  const int64_t stride = in.count(axis + 1, in.rank());
  for_each_index(in, [&](int64_t offset, const Extents& index) {
    if (index[axis] > 0)
      out.elements[offset] =
          apply(Function::add, in.dtype, out.elements[offset - stride], in.elements[offset]);
  });
}

void top_k(Array& out, const Array& in) {
  const int64_t k = out.shape.back();
  fh::require(k <= in.shape.back(), "cannot take ", k, " from rows of ", in.shape.back());
  std::vector<int64_t> order(in.shape.back());
  for (int64_t row = 0; row < in.count(0, in.rank() - 1); ++row) {
    const Number* x = row_of(in, row);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](int64_t a, int64_t b) {
      const auto exceeds = [&](Number left, Number right) {
        if (!is_float(in.dtype)) return left.integer > right.integer;
        return !std::isnan(right.real) && (std::isnan(left.real) || left.real > right.real);
      };
      return exceeds(x[a], x[b]) || (!exceeds(x[b], x[a]) && a < b);
    });
    for (int64_t i = 0; i < k; ++i) out.elements[(row * k) + i].integer = order[i];
  }
}

void contract(Array& out, const Array& lhs, const Array& rhs) {
  const int64_t rows_in_batch = lhs.count(rhs.rank() - 2, lhs.rank() - 1);
  const int64_t columns = out.shape.back();
  for (int64_t offset = 0; offset < out.size(); ++offset) {
    const int64_t row = offset / columns;
    const int64_t column = (row / rows_in_batch * columns) + (offset % columns);
    out.elements[offset].real = dot(row_of(lhs, row), row_of(rhs, column), lhs.shape.back());
  }
}

void attention(Array& out, const Array& queries, const Array& keys, const Array& values,
               const AttentionOptions& options) {
  const int64_t batch_rank = queries.rank() - 3;
  const int64_t query_count = queries.shape[batch_rank];
  const int64_t key_count = keys.shape[batch_rank];
  const int64_t heads = queries.shape[batch_rank + 1];
  const int64_t groups = keys.shape[batch_rank + 1];
  const int64_t depth = queries.shape.back();
  const int64_t width = values.shape.back();
  const double scale = options.scale.value_or(1 / std::sqrt(depth));

  const auto key_row = [&](int64_t mask_row, int64_t key) {
    const int64_t head = mask_row / query_count % heads;
    return (((mask_row / query_count / heads * key_count) + key) * groups) + (head / (heads / groups));
  };
  // The scores have the heads before the queries.
  const auto query_row = [&](int64_t mask_row) {
    const int64_t batch = mask_row / query_count / heads;
    return (((batch * query_count) + (mask_row % query_count)) * heads) + (mask_row / query_count % heads);
  };
  const auto product = [&](int64_t mask_row, int64_t key) {
    return scale * dot(row_of(queries, query_row(mask_row)), row_of(keys, key_row(mask_row, key)), depth);
  };

  std::optional<Array> modified;
  if (options.modify) {
    Extents shape(queries.shape.begin(), queries.shape.begin() + batch_rank);
    shape.insert(shape.end(), {heads, query_count, key_count});
    Array scores(queries.dtype, shape);
    for (int64_t i = 0; i < scores.size(); ++i)
      scores.elements[i].real = product(i / key_count, i % key_count);
    modified = options.modify(scores);
  }

  const std::vector<Number> zeros(width, Number{.real = 0});
  for (int64_t row = 0; row < out.size() / width; ++row) {
    std::vector<ScoredValue> seen;
    for (int64_t key = 0; key < key_count; ++key) {
      const int64_t place = (row * key_count) + key;
      const double bias = bias_of(options, (row % query_count) + key_count - query_count - key, place);
      if (bias == -HUGE_VAL || (modified && modified->elements[place].real == -HUGE_VAL)) continue;
      const double score = modified ? modified->elements[place].real : product(row, key);
      seen.push_back({score + bias, row_of(values, key_row(row, key))});
    }
    if (options.sinks != nullptr && !seen.empty())
      seen.push_back({options.sinks->elements[row / query_count].real, zeros.data()});
    add_softmax_mixture(std::span(out.elements).subspan(query_row(row) * width, width), seen);
  }
}

} // namespace fhc::reference
