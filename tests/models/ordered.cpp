// A model for argument_order_test.py. Each entry uses `a` before `b` in the order of the source.
#include <fh/fh.h>

using namespace fh;

namespace {

Tensor a_of(const Entry& e) { return e.input("a", f32, {2}); }
Tensor difference(Tensor first, Tensor second) { return first - second; }
Tensor less_b(const Entry& e, Tensor first) { return first - e.input("b", f32, {2}); }

struct Pair {
  Pair(Tensor first, Tensor second) : first(first), second(second) {}
  Tensor first, second;
};

/// C++ leaves the order of these to the compiler.
void add_unsequenced(Model& m) {
  Entry e = m.entry("nested");
  const auto input = [&](const Text& name) { return e.input(name, f32, {2}); };
  e.output("z", mse(nn::linear(m.root() / "w", e.input("a", f32, {2}), 2), e.input("b", f32, {2})));
  e = m.entry("helpers");
  e.output("z", a_of(e) - input("b"));
  e = m.entry("by_value");
  e.output("z", difference(input("a"), input("b")));
  e = m.entry("mixed");
  e.output("z", difference(2 * input("a"), input("b")));
  e = m.entry("constructed");
  const Pair pair(input("a"), input("b"));
  e.output("z", pair.first - pair.second);
  e = m.entry("sizes");
  e.output("z", m.scalar(m.dim("a", {.max = 9})) - m.scalar(m.dim("b", {.max = 9})));
}

void add_sequenced(Model& m) {
  Entry e = m.entry("statements");
  const auto input = [&](const Text& name) { return e.input(name, f32, {2}); };
  const Tensor a = a_of(e), b = input("b");
  e.output("z", b - a);
  e = m.entry("braces");
  e.output("z", concat({input("a"), input("b")}, 0));
  e = m.entry("braced_pair");
  const Pair pair{input("a"), input("b")};
  e.output("z", pair.first - pair.second);
  e = m.entry("inside");
  e.output("z", difference(less_b(e, input("a")), m.full({2}, 1)));
  e = m.entry("loop");
  for (const bool is_second : {false, true}) {
    if (is_second)
      e.output("z", input("b"));
    else
      e.output("y", input("a"));
  }
  e = m.entry("hidden_size");
  e.output("z", slice(e.input("x", f32, {m.dim("a", {.max = 9})}), 0, 0, m.dim("b", {.max = 9})));
}

} // namespace

int main(int argc, char** argv) {
  return describe(argc, argv, [](Model& m) {
    add_unsequenced(m);
    add_sequenced(m);
  });
}
