// Seeded random programs, for the combinations of fusion, views and updates in place that nobody thought of.
// FHC_RANDOM_GRAPHS=N in the environment makes N of them.
#include "tests/codegen/cases/cases.h"

#include <random>

namespace fh::test {
namespace {

const Dim T = up_to("T", 21);

/// Grows a pool of matrices. Each step keeps values near 1 and is well conditioned, so one tolerance serves.
class Generator {
public:
  Generator(const Net& net, int seed, Tensors inputs) : net_(net), random_(seed), pool_(std::move(inputs)) {}

  Tensors program() {
    const std::array<State, 2> states = {net_.state("a", f32, {24, 24}), net_.state("b", f32, {24, 19})};
    for (const State& state : states) pool_.push_back(state);
    for (int64_t steps = 6 + below(10); steps > 0; --steps) pool_.push_back(step(recent()));
    for (const State& state : states)
      if (below(4) != 0) net_.entry.write(state, below(2) == 0 ? patched(state) : any_as(state.shape()));
    return {pool_.back(), recent(), recent()};
  }

private:
  // The order in which arguments are evaluated is open, so no call here takes two that draw numbers.
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  Tensor any() { return pool_[below(std::ssize(pool_))]; }
  Tensor recent() { return below(3) == 0 ? any() : pool_[std::ssize(pool_) - 1 - below(2)]; }
  Dim extent() { return std::array<Dim, 7>{1, 6, 19, 24, 32, 64, T}[below(7)]; }
  Scope fresh_scope() { return net_ / scopes_++; }

  /// Gives an axis the extent by whatever means fits.
  Tensor resized(Tensor x, int64_t axis, const Dim& length) {
    const Dim have = x.extent(axis);
    if (have == length) return x;
    if (have == 1) return broadcast(x, x.type().with_extent(axis, length).shape);
    if ((have - length).min() >= 0) {
      const Dim start = (have - length) * below(2);
      return slice(x, axis, start, start + length);
    }
    if ((length - have).min() >= 0 && below(2) == 0) return pad(x, axis, length - have, 0, 0.5);
    return gather(x, net_.model.range(0, length) * 5 % net_.model.scalar(have), axis);
  }

  /// A value of the pool in this shape, and by preference one that has it already.
  Tensor any_as(const Shape& shape) {
    Tensor x = recent();
    for (int tries = 0; tries < 4 && x.shape() != shape; ++tries) x = any();
    return resized(resized(x, 0, shape[0]), 1, shape[1]);
  }

  Tensor patched(Tensor x) {
    const int64_t axis = below(2);
    const Dim& room = x.extent(axis);
    const Dim length = (room - T).min() >= 0 ? T : Dim(1);
    const Tensor patch = any_as(x.type().with_extent(axis, length).shape);
    if (below(3) == 0) return scatter_add(x, net_.model.range(0, length) * 7 % 5, patch * 0.25, axis);
    return update(x, patch, axis, (room - length) * below(2));
  }

  Tensor linear(Tensor x, int64_t width) {
    if (!x.extent(1).is_static()) x = resized(x, 1, 24);
    return nn::linear(fresh_scope(), x, width, {.bias = below(2) == 0});
  }

  Tensor attended(Tensor x) {
    const Tensor queries = unflatten(resized(x, 1, 24), 1, {4, 6});
    const Tensor memory = unflatten(resized(any(), 1, 24), 1, {2, 2, 6});
    return flatten(attention(queries, at(memory, 1, 0), at(memory, 1, 1), {.causal = below(2) == 0}), 1, 2);
  }

  /// Over the rows, with a carry that starts from the pool, and a value from outside the body.
  Tensor scanned(Tensor x) {
    const Tensor start = at(any_as({1, x.extent(1)}), 0, 0);
    const Tensor outside = at(any_as({1, x.extent(1)}), 0, 0);
    const auto body = [&](const Tensors& carry, const Tensors& row) {
      return Step{{tanh(row[0] + (reverse(carry[0], 0) * sigmoid(outside) * 0.5))}, {carry[0] - row[0]}};
    };
    const Step last = scan({start}, {x}, body, below(2) == 0 ? Direction::forward : Direction::backward);
    return (last.outputs[0] + last.carry[0]) * 0.5;
  }

  Tensor step(Tensor x) {
    const int64_t axis = below(2);
    const Dim length = extent();
    switch (below(24)) {
    case 0: return tanh(x);
    case 1: return (x * 0.5) + any_as(x.shape());
    case 2: return x * sigmoid(any_as(x.shape()));
    case 3: return maximum(x, any_as(x.type().with_extent(axis, 1).shape));
    case 4: return swap_axes(x, 0, 1);
    case 5: return reverse(x, axis);
    case 6: return reshape(x, {x.extent(1), x.extent(0)});
    case 7: return resized(x, axis, length);
    case 8: return concat({any_as(x.type().with_extent(axis, length).shape), x}, axis);
    case 9: return patched(x);
    case 10: return max(x, axis, keep_axes);
    case 11: return x - (mean(x, axis, keep_axes) * 0.5);
    case 12: return x * rsqrt(mean(square(x), axis, keep_axes) + 0.1);
    case 13: return softmax(x, axis) * 4;
    case 14: return cumsum(x, axis) * 0.125;
    case 15: return mean(windows(pad(x, axis, 2, 0), axis, 3), -1);
    case 16: return contract(x, any_as({length, x.extent(1)})) * 0.0625;
    case 17: return attended(x);
    case 18: {
      const Tensor gate = silu(linear(x, 32));
      return gate * linear(x, 32);
    }
    case 19: return scanned(x);
    case 20: return recompute(x, [&](Tensor input) { return step(step(input)); });
    default: return linear(x, length.is_static() ? length.value() : 40);
    }
  }

  const Net& net_;
  std::mt19937_64 random_;
  Tensors pool_;
  int64_t scopes_ = 0;
};

} // namespace

Cases random_graph_cases() {
  const char* chosen = std::getenv("FHC_RANDOM_GRAPHS");
  const int count = chosen != nullptr ? std::stoi(chosen) : 12;
  Cases cases;
  for (int seed = 0; seed < count; ++seed) {
    const auto body = [seed](const Net& n, Tensor a, Tensor b) {
      return Generator(n, seed, {a, b}).program();
    };
    cases.push_back({named("random graph: ", seed),
                     {{f32, {T, 24}}, {f32, {24, 19}}},
                     body,
                     {.storage = seed % 2 == 0 ? f32 : bf16, .calls = each_of("T", {13, 1, 21})}});
  }
  return cases;
}

} // namespace fh::test
