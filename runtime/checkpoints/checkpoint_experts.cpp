// The part of Checkpoint that gives a model one stack for each kind of its experts' matrices, whether the
// file holds those one by one, fuses two kinds, or has them transposed.
#include "runtime/checkpoints/checkpoint.h"

#include <cstring>

namespace fh::io {
namespace {

std::vector<std::byte> transposed_matrices(Bytes stack, const Shape& shape) {
  std::vector<std::byte> result(stack.size());
  if (stack.empty()) return result;
  const size_t rows = shape[1], columns = shape[2], width = stack.size() / element_count(shape);
  for (size_t start = 0; start < stack.size(); start += rows * columns * width)
    for (size_t row = 0; row < rows; ++row)
      for (size_t column = 0; column < columns; ++column)
        std::memcpy(&result[start + (((column * rows) + row) * width)],
                    &stack[start + (((row * columns) + column) * width)], width);
  return result;
}

} // namespace

void Checkpoint::stack_experts(const TensorRule& rule) {
  const auto pattern_of = [&](int64_t expert) {
    std::string pattern = rule.pattern;
    return pattern.replace(pattern.find('#'), 1, std::to_string(expert));
  };
  if (rule.pattern.find('#') == std::string::npos || rule.rows < 1) return;
  const TensorRule for_first{rule.kind, pattern_of(0), rule.name};
  for (const TensorView& first : std::vector(tensors_)) {
    const std::optional<std::string> name = for_first.name_for(first.name);
    if (!name || find(*name) != nullptr) continue;
    TensorSource stack;
    for (int64_t expert = 0; expert < rule.rows; ++expert) {
      const std::string own =
          *TensorRule{rule.kind, for_first.pattern, pattern_of(expert)}.name_for(first.name);
      const TensorView* matrix = find(own);
      if (matrix == nullptr || matrix->shape != first.shape || matrix->type != first.type)
        throw std::runtime_error(path_.string() + ": the model has " + std::to_string(rule.rows) +
                                 " experts, but '" + own + "' is missing or is not like '" + first.name +
                                 "'");
      if (int8_.holds(*matrix))
        throw std::runtime_error(path_.string() + ": experts cannot be INT8; use q8_0");
      stack.experts.push_back(derived_.source_of(*matrix));
      derived_.remove(tensors_, own);
    }
    derived_.put(tensors_, *name, std::move(stack));
  }
}

void Checkpoint::split_stacks(const TensorRule& rule) {
  for (const TensorView& fused : std::vector(tensors_)) {
    const std::optional<std::string> name = rule.name_for(fused.name);
    if (!name || find(*name) != nullptr) continue;
    TensorSource source = derived_.source_of(fused);
    // A stack of biases has one number in place of each row.
    const bool is_stack =
        (fused.shape.size() == 3 || fused.shape.size() == 2) && element_count(fused.shape) > 0;
    const bool alternates = rule.kind == "split_alternate";
    if (!is_stack || rule.rows <= 0 ||
        (alternates ? fused.shape[1] != 2 * rule.rows : fused.shape[1] < rule.rows))
      throw std::runtime_error(path_.string() + ": tensor '" + fused.name + "' does not have the rows of '" +
                               *name + "'");
    if (int8_.holds(source.stored))
      throw std::runtime_error(path_.string() + ": experts cannot be INT8; use q8_0");
    const auto [first, count, step] = source.rows.value_or(TensorSource::Rows{0, fused.shape[1]});
    source.rows = {first, rule.rows, alternates ? 2 * step : step};
    derived_.put(tensors_, *name, source);
    source.rows->first += alternates ? step : rule.rows * step;
    source.rows->count = count - rule.rows;
    if (source.rows->count > 0)
      derived_.put(tensors_, fused.name, std::move(source));
    else
      derived_.remove(tensors_, fused.name);
  }
}

void Checkpoint::transpose_stacks(const TensorRule& rule) {
  for (const TensorView& stack : std::vector(tensors_)) {
    const std::optional<std::string> name = rule.name_for(stack.name);
    if (!name || find(*name) != nullptr) continue;
    TensorSource source = derived_.source_of(stack);
    // MXFP4 has its blocks along the inputs, and so lies as a model wants it.
    source.is_transposed = stack.type != "mxfp4";
    if (source.is_transposed && (stack.shape.size() != 3 || !find_dtype(stack.type) || source.rows))
      throw std::runtime_error(path_.string() + ": tensor '" + stack.name + "' is " + stack.type +
                               shape_text(stack.shape) + ", and no stack of matrices that can be transposed");
    derived_.remove(tensors_, stack.name);
    derived_.put(tensors_, *name, std::move(source));
  }
}

Bytes Checkpoint::read_experts(const TensorSource& source) const {
  std::vector<std::byte> stack;
  const auto append = [&](Bytes part) { stack.insert(stack.end(), part.begin(), part.end()); };
  if (!source.rows && !source.is_transposed) {
    for (const TensorSource& expert : source.experts) {
      const Bytes matrix = read_source(expert);
      stack.reserve(matrix.size() * source.experts.size());
      append(matrix);
      evict(expert.stored.bytes);
    }
    return in_hand_ = std::move(stack);
  }

  TensorSource simpler = source;
  simpler.is_transposed = source.is_transposed && source.rows;
  simpler.rows.reset();
  const Shape shape = simpler.listing({}).shape;
  const Bytes whole = read_source(simpler);
  if (!source.rows) {
    stack = transposed_matrices(whole, shape);
  } else {
    const auto [first, count, step] = *source.rows;
    const size_t row_bytes = whole.size() / (shape[0] * shape[1]);
    stack.reserve(shape[0] * count * row_bytes);
    for (int64_t row = 0; row < shape[0] * count; ++row)
      append(whole.subspan(((row / count * shape[1]) + first + (row % count * step)) * row_bytes, row_bytes));
  }
  evict(source.stored.bytes);
  return in_hand_ = std::move(stack);
}

} // namespace fh::io
