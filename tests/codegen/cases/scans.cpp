#include "tests/codegen/cases/cases.h"

namespace fh::test {
namespace {

// clang-format off
Tensors all_of(const Step& step) { return joined(step.carry, step.outputs); }

Step decay(const Tensors& carry, const Tensors& x) {
  const Tensor next = tanh(carry[0] * 0.5 + x[0]);
  return {{next}, {next * carry[0]}};
}

Body decaying(Direction direction = Direction::forward) {
  return [=](Tensor start, Tensor x) { return all_of(scan({start}, {x}, decay, direction)); };
}

Tensors recurrent(const Net& n, Tensor x) {
  const Tensor zeros = n.model.full({x.extent(1), 9}, 0);
  return all_of(scan({zeros, zeros}, {x}, [&](const Tensors& carry, const Tensors& now) {
    const Tensors gates = split(nn::linear(n / "x", now[0], 36, {true}) + nn::linear(n / "h", carry[0], 36), -1, {9, 9, 9, 9});
    const Tensor c = sigmoid(gates[1]) * carry[1] + sigmoid(gates[0]) * tanh(gates[2]), h = sigmoid(gates[3]) * tanh(c);
    return Step{{h, c}, {h}};
  }));
}

Tensors nested(Tensor x, Tensor scale) {
  return all_of(scan({scale}, {x}, [&](const Tensors& outer, const Tensors& rows) {
    const Step inner = scan({outer[0]}, {rows[0]}, [&](const Tensors& carry, const Tensors& row) {
      return Step{{tanh(carry[0] * scale * 0.4 + row[0] + outer[0] * 0.2)}, {carry[0]}};
    }, Direction::backward);
    return Step{inner.carry, {inner.outputs[0] * outer[0]}};
  }));
}

/// A scan from two carried values over one sequence.
Case of_pair(std::string name, Step (*step)(Tensor a, Tensor b, Tensor x)) {
  const Body body = [=](Tensor a, Tensor b, Tensor x) {
    return joined(all_of(scan({a, b}, {x}, [&](const Tensors& carry, const Tensors& now) { return step(carry[0], carry[1], now[0]); })), Tensors{a + b});
  };
  return {std::move(name), {{f32, {19, 19}}, {f32, {19, 19}}, {f32, {up_to("T", 4, 0), 19, 19}}}, body};
}

} // namespace

Cases scan_cases() {
  const Dim B = up_to("B", 3), T = up_to("T", 9), N = up_to("N", 9, 0);
  return {
    {"if_one: a form for one step", {{f32, {up_to("T", 9), 5}}}, [](Tensor x) { return if_one(x.extent(0), exp(slice(x, 0, 0, 1)), cumsum(x, 0)); }},
    {"scan: run-time length", {{f32, {19}}, {f32, {N, 19}}}, decaying()},
    {"scan: backward", {{f32, {B, 19}}, {f32, {N, B, 19}}}, decaying(Direction::backward)},
    {"scan: no steps", {{f32, {19}}, {f32, {0, 19}}}, decaying()},
    {"scan: one step", {{f32, {19}}, {f32, {1, 19}}}, decaying()},
    {"scan: scalars", {{f64, {}}, {f64, {70}}}, decaying()},
    {"scan: many tasks", {{f32, {40, 515}}, {f32, {3, 40, 515}}}, decaying()},
    {"scan: captured parameters", {{f32, {T, B, 7}}}, recurrent},
    {"scan: nested", {{f32, {T, B, 7}}, {f32, {7}}}, nested},
    {"scan: nested, of one length", {{f32, {4, 4, 7}}, {f32, {7}}}, nested},
    of_pair("scan: swapped carries", [](Tensor a, Tensor b, Tensor x) { return Step{{b, a}, {a * x}}; }),
    of_pair("scan: a carry passed through", [](Tensor a, Tensor b, Tensor x) { return Step{{a, b * 0.5 + a * x}, {a, x}}; }),
    of_pair("scan: one value for two carries", [](Tensor a, Tensor b, Tensor x) { const Tensor y = a * 0.5 - b * x; return Step{{y, y}, {y, y}}; }),
    of_pair("scan: an element becomes a carry", [](Tensor a, Tensor b, Tensor x) { return Step{{x, a}, {b}}; }),
    of_pair("scan: carries from their own views", [](Tensor a, Tensor b, Tensor x) { return Step{{swap_axes(a, 0, 1) + x, matmul(b, a) * 0.1}}; }),
    of_pair("scan: carries updated in place", [](Tensor a, Tensor b, Tensor x) {
      return Step{{update(a, slice(x * b, 0, 0, 3), 0, 5), update(b, slice(a, 1, 2, 9), 1, 0)}, {sum(b, 0)}}; }),
    {"scan: one start for two carries", {{f32, {19}}, {f32, {T, 19}}}, [](Tensor start, Tensor x) {
       const Tensor h = start * 2;
       return all_of(scan({h, h}, {x}, [&](const Tensors& carry, const Tensors& now) { return Step{{carry[0] + now[0] * h, h}, {carry[1] - carry[0], start}}; })); }},
    {"scan: integer carries", {{f32, {7, 5}}, between({i32, {T}}, 0, 7)}, [](const Net& n, Tensor table, Tensor indices) {
       return all_of(scan({n.model.scalar(0), table, n.model.full({}, 0, boolean)}, {indices}, [&](const Tensors& carry, const Tensors& now) {
         const Tensor row = gather(carry[1], now[0]);
         return Step{{(carry[0] + now[0]) % 7, scatter_add(carry[1], carry[0], row * 0.5), !carry[2]}, {carry[0], where(carry[2], row, gather(table, now[0]))}}; })); }},
    {"scan: unused results", {{f32, {19}}, {f32, {T, 19}}}, [](Tensor start, Tensor x) {
       return Tensors{scan({start}, {x}, decay).carry[0], scan({start}, {-x}, decay).outputs[0], at(scan({-start}, {x}, decay).outputs[0], 0, -1)}; }},
    {"scan: no carry", {{f32, {T, 5, 7}}, {f32, {7, T}}}, [](Tensor x, Tensor y) {
       return scan({}, {x, swap_axes(y, 0, 1)}, [](const Tensors&, const Tensors& now) { return Step{{}, {softmax(now[0] * now[1])}}; }).outputs; }},
    {"scan: one after another", {{f32, {19}}, {f32, {T, 19}}}, [](Tensor start, Tensor x) {
       const Step first = scan({start}, {x}, decay);
       return all_of(scan(first.carry, first.outputs, decay, Direction::backward)); }},
    {"scan: attention in the body", {{f32, {5, 2, 8}}, {f32, {B, 7, 1, 8}}, {f32, {5, 7}}}, [](Tensor q, Tensor memory, Tensor bias) {
       return scan({q}, {memory}, [&](const Tensors& carry, const Tensors& now) {
         return Step{{attention(carry[0], now[0], now[0], {.causal = true}) + attention(q, now[0], -now[0], {.mask = bias})}}; }).carry; }},
    {"scan: from state to state", {{f32, {N, 19}}}, [](const Net& n, Tensor x) {
       const State state = n.state("s", f32, {19});
       const Step last = scan({state}, {x}, decay);
       n.entry.write(state, last.carry[0]);
       return last.outputs[0] + state; }, {.calls = each_of("N", {3, 0, 9, 1, 2})}},
    {"scan: grad in the body", {{f32, {7}}, {f32, {T, 5, 7}}}, [](Tensor start, Tensor x) {
       return all_of(scan({start}, {x}, [](const Tensors& carry, const Tensors& now) {
         const Tensor loss = mean(square(tanh(matmul(now[0], carry[0])) - 0.5));
         return Step{{carry[0] - grad(loss, carry[0]) * 0.1}, {loss}}; })); }},
  };
}
// clang-format on

} // namespace fh::test
