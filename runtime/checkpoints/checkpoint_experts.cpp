// The part of Checkpoint that gives a model one stack for each kind of its experts' matrices, whether the
// file holds those one by one, or fuses two kinds.
#include "runtime/checkpoints/checkpoint.h"

namespace fh::io {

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
    if (fused.shape.size() != 3 || fused.shape[0] == 0 || rule.rows <= 0 || fused.shape[1] < rule.rows ||
        source.update || !source.experts.empty())
      throw std::runtime_error(path_.string() + ": tensor '" + fused.name + "' does not have the rows of '" +
                               *name + "'");
    if (int8_.holds(source.stored))
      throw std::runtime_error(path_.string() + ": experts cannot be INT8; use q8_0");
    const int64_t first = source.rows ? source.rows->first : 0;
    source.rows = {first, rule.rows};
    derived_.put(tensors_, *name, source);
    source.rows = {first + rule.rows, fused.shape[1] - rule.rows};
    if (source.rows->count > 0)
      derived_.put(tensors_, fused.name, std::move(source));
    else
      derived_.remove(tensors_, fused.name);
  }
}

Bytes Checkpoint::read_experts(const TensorSource& source) const {
  std::vector<std::byte> stack;
  for (const TensorSource& expert : source.experts) {
    const Bytes matrix = read_source(expert);
    stack.reserve(matrix.size() * source.experts.size());
    stack.insert(stack.end(), matrix.begin(), matrix.end());
    evict(expert.stored.bytes);
  }
  if (source.rows) {
    const Shape& shape = source.stored.shape;
    const Bytes whole = read_stored(source.stored);
    const size_t row_bytes = whole.size() / (shape[0] * shape[1]);
    stack.reserve(shape[0] * source.rows->count * row_bytes);
    for (int64_t expert = 0; expert < shape[0]; ++expert) {
      const Bytes part = whole.subspan(((expert * shape[1]) + source.rows->first) * row_bytes,
                                       source.rows->count * row_bytes);
      stack.insert(stack.end(), part.begin(), part.end());
    }
    evict(source.stored.bytes);
  }
  return in_hand_ = std::move(stack);
}

} // namespace fh::io
