// Plays the moves of a recipe, and makes their choices.
#include "tests/random/draft.h"

#include "tests/random/moves.h"

namespace fh::test {
namespace {

/// An empty axis counts as one element, since a later move may pad it.
int64_t most_elements(Shape shape) {
  for (Dim& extent : shape)
    if (extent.max() == 0) extent = 1;
  return Type{i8, shape}.max_bytes();
}

} // namespace

std::vector<bool> ancestors_of(const Tensors& roots) {
  const Graph& graph = roots[0].graph();
  std::vector<bool> found(graph.nodes.size());
  for (const Tensor& root : roots) found[root.id()] = true;
  for (int64_t id = std::ssize(found) - 1; id >= 0; --id) {
    if (!found[id]) continue;
    const Node& node = graph.nodes[id];
    for (const int64_t operand : node.operands) found[operand] = true;
    if (node.body != no_body)
      for (const int64_t value : graph.bodies[node.body].yields) found[value] = true;
  }
  return found;
}

Draft::Draft(const Net& net, Recipe recipe, Inputs inputs)
    : net(net), recipe_(std::move(recipe)), inputs_(std::move(inputs)), used_(recipe_.moves.size()),
      choices_(&recipe_.setting) {
  budget_ = one_of({300, 300, 1000, 1000, 1000, 3000, 3000, 3000, 8000, 8000, 70000});
  usual_float = one_of({f32, f32, f32, f32, f32, f64, bf16, f16});
  const int64_t most_tokens = one_of({2, 3, 5, 8, 13, 17, 33, 70, 150});
  // A size that may be 1 doubles the number of kernels to compile, so only some graphs allow it.
  tokens = up_to("T", most_tokens, one_of({2, 1}));
  const int64_t most_samples = one_of({2, 3, 4, 9, 19, 40});
  batch = up_to("B", most_samples, one_of({2, 2, 1}));
  past = up_to("P", one_of({1, 4, 4, 15, 15, 70, 600}), 0);

  calls_.resize(1 + std::min<int64_t>(below(6), 2));
  const int64_t first = below(3);
  for (const Dim& size : {tokens, batch, past}) {
    const Symbol& symbol = size.terms()[0].factors[0].symbol;
    const int64_t between = symbol.min + below(symbol.max - symbol.min + 1);
    const int64_t turn = first + (one_in(3) ? 1 : 0);
    for (int64_t call = 0; call < std::ssize(calls_); ++call)
      calls_[call][std::string(symbol.name.view())] =
          std::array{symbol.max, between, symbol.min}[(turn + call) % 3];
  }

  Shape start = shape(one_of({1, 2, 2, 2, 2, 3, 3, 3, 4, 0, 5}));
  if (!start.empty() && one_in(2)) start[0] = one_of({tokens, batch});
  if (most_elements(start) > budget_) start = {start[0], fixed_extent({start[0]})};
  pool_.push_back({input({one_in(5) ? any_dtype() : usual_float, start})});
  has_two_entries = one_in(4);
  choices_->resize(next_choice_);
}

Tensors Draft::play() {
  while (next_move_ < recipe_.moves.size()) play_next();
  for (const Pooled& pooled : pool_)
    if (pooled.move != no_move && recipe_.moves[pooled.move].is_output) outputs_.push_back(pooled.value);
  return outputs_;
}

void Draft::play_next() {
  const size_t number = next_move_++;
  Move& move = recipe_.moves[number];
  const auto outer = std::tuple(choices_, next_choice_, current_move_);
  std::tie(choices_, next_choice_, current_move_) = std::tuple(&move.choices, 0, number);

  const Tensor operand = any();
  const size_t pooled = pool_.size();
  Tensor result = operand;
  try {
    if (move.fate != Fate::skipped) result = kinds_of_move()[move.kind].make(*this, operand);
    require_modest(result.type());
    if (move.fate == Fate::cut) result = input(result.type());
  } catch (const ModelError&) {
    // The move does not suit its operand.
    result = operand;
    for (size_t i = pooled; i < pool_.size(); ++i) pool_[i].value = operand;
  }
  pool_.push_back({result, number});
  choices_->resize(next_choice_);
  std::tie(choices_, next_choice_, current_move_) = outer;
}

Tensors Draft::play_on(const Tensors& arguments, int64_t count) {
  const size_t start = pool_.size();
  for (const Tensor& argument : arguments) pool_.push_back({argument});
  for (; count > 0 && next_move_ < recipe_.moves.size(); --count) play_next();
  Tensors values;
  for (size_t i = start; i < pool_.size(); ++i) values.push_back(pool_[i].value);
  return values;
}

Tensors Draft::play_inner(const Tensors& arguments, int64_t count) {
  const size_t start = pool_.size();
  ++depth_;
  const Tensors values = play_on(arguments, count);
  --depth_;
  inner_start_ = start;
  return values;
}

void Draft::replace_inner(const Tensors& values) {
  for (size_t i = inner_start_; i < pool_.size(); ++i) pool_[i].value = values[i % values.size()];
}

Tensor Draft::take(size_t place) {
  if (pool_[place].move != no_move) used_[pool_[place].move] = true;
  return pool_[place].value;
}

Tensor Draft::any() {
  const int64_t back = one_of({0, 0, 0, 0, 0, 0, 1, 1, 2, 3, 4, 6});
  return take(pool_.size() - 1 - (back % pool_.size()));
}

void Draft::show(const Tensor& x) {
  if (depth_ == 0 && recipe_.moves[current_move_].fate == Fate::kept) outputs_.push_back(x);
}

void Draft::require_modest(const Type& type) const {
  require(most_elements(type.shape) <= 3 * std::max<int64_t>(budget_, 3000) && type.rank() <= 5, type,
          " is too large");
}

Tensors Draft::sources_of(const Tensor& x) const {
  const std::vector<bool> is_ancestor = ancestors_of({x});
  Tensors sources;
  // Inputs have other ids in a rehearsal than in the graph itself, but are asked for in the same order.
  for (const Tensor& input : asked_)
    if (is_ancestor[input.id()] && is_float(input.dtype())) sources.push_back(input);
  for (int64_t id = 0; id <= x.id(); ++id) {
    const Node& node = x.graph().nodes[id];
    const auto is_this = [&](const Pooled& pooled) { return pooled.value.id() == id; };
    if (is_ancestor[id] && is_float(node.type->dtype) && node.op != "input" &&
        (node.op == "read" || (id < x.id() && std::ranges::any_of(pool_, is_this))))
      sources.push_back({x.graph(), id});
  }
  return sources;
}

int64_t Draft::below(int64_t limit) {
  if (next_choice_ == choices_->size()) choices_->push_back(0);
  return (*choices_)[next_choice_++] %= std::max<int64_t>(limit, 1);
}

Axes Draft::order_of(int64_t rank) {
  Axes order;
  for (int64_t axis = 0; axis < rank; ++axis) order.insert(order.end() - below(axis + 1), axis);
  return order;
}

DType Draft::any_dtype() { return one_of({f32, i32, f64, i64, bf16, f16, i8, boolean}); }
DType Draft::float_dtype() { return one_of({f32, f32, bf16, f16, f64}); }

int64_t Draft::room_beside(const Shape& shape) const {
  return std::max<int64_t>(budget_ / std::max<int64_t>(most_elements(shape), 1), 1);
}

int64_t Draft::fixed_extent(const Shape& beside) {
  static constexpr std::array extents = {1,  2,  3,  4,  5,  6,  7,   8,   9,   12,  16,   17,   24,   31,
                                         32, 33, 48, 64, 65, 96, 128, 130, 257, 512, 1031, 4100, 20011};
  return extents[below(std::ranges::upper_bound(extents, room_beside(beside)) - extents.begin())];
}

Dim Draft::extent(const Shape& beside) {
  if (!one_in(4)) return fixed_extent(beside);
  const Dim chosen =
      one_of<Dim>({tokens, tokens, tokens, tokens, batch, batch, past + tokens, tokens + 1, tokens * 2,
                   batch * tokens, ceil_div(tokens, 4), tokens - 1, past + 1, past, past, 0});
  return chosen.max() <= room_beside(beside) ? chosen : Dim(std::min<int64_t>(room_beside(beside), 3));
}

Shape Draft::shape(int64_t rank) {
  Shape result(rank, 2);
  for (const int64_t axis : order_of(rank)) {
    result[axis] = 1;
    result[axis] = extent(result);
  }
  return result;
}

} // namespace fh::test
