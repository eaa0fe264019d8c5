#include "runtime/weights/packing.h"
#include "tests/runtime/core/tables.h"
#include "tests/runtime/session/toy_models.h"
#include "tests/support/catch.h"

namespace fh::host {
namespace {

using test::contains;
using test::fixed;
using test::sum_of;
using Floats = std::vector<float>;

io::TensorView floats(const std::string& name, const io::Shape& shape, const Floats& values) {
  return {name, "f32", shape, std::as_bytes(std::span(values))};
}

Floats floats_of(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

Weights affine_weights(const fh_model& model, int threads = 1) {
  const std::map<std::string, Floats> values{{"weight", {1, 2, 3, 4, 5, 6}}, {"bias", {10, 20}}};
  const auto read = [&](const fh_parameter& parameter) {
    return std::as_bytes(std::span(values.at(parameter.tensor.name)));
  };
  return pack_weights(model, read, threads);
}

TEST_CASE("a session packs weights, infers sizes and calls by name") {
  const fh_model model = test::affine_model();
  const int threads = GENERATE(1, 2, 3, 7);
  Session session(model, affine_weights(model, threads), threads);
  const Floats x{1, 0, 0, 1, 1, 1};

  const std::vector<Tensor> outputs = session.call("affine", {floats("x", {2, 3}, x)});
  REQUIRE(outputs.size() == 1);
  CHECK(outputs[0].name == "y");
  CHECK(outputs[0].shape == io::Shape{2, 2});
  CHECK(floats_of(outputs[0]) == Floats{11, 24, 16, 35});
  CHECK(floats_of(session.call("affine", {floats("x", {2, 3}, x)}, {{"shift", 2}})[0]) ==
        Floats{13, 26, 18, 37});
}

TEST_CASE("state lasts until it is reset, whatever its size") {
  fh_model model = test::affine_model();
  model.state_bytes = GENERATE(int64_t{4}, int64_t{1} << 30);
  Session session(model, affine_weights(model));
  const auto count = [&] { return session.call("count", {})[0].values<int32_t>()[0]; };
  CHECK(count() == 1);
  CHECK(count() == 2);
  session.reset_state();
  CHECK(count() == 1);
}

TEST_CASE("more memory than the process may have is refused only where it would all be written") {
  const int64_t too_much = usable_memory() + 4;
  fh_model model = test::affine_model();
  const Weights weights = affine_weights(model);

  SECTION("the weights") {
    model.weight_bytes = too_much;
    CHECK_THROWS_WITH(affine_weights(model), contains("too little memory for the packed weights"));
  }
  SECTION("the state") {
    const fh_extent length = fixed(too_much);
    fh_variable variable{{"w", FH_I8, 1, &length}, 0, -1};
    model.state_bytes = too_much;
    model.variable_count = 1;
    model.variables = &variable;
    CHECK(Session(model, weights).call("count", {})[0].values<int32_t>()[0] == 1);
    variable.initial = 0;
    CHECK_THROWS_WITH(Session(model, weights), contains("too little memory for the trained parameters"));
  }
  SECTION("the arena") {
    fh_entry entry = model.entries[0];
    model.arena_bytes = entry.arena_bytes = too_much;
    model.entries = &entry;
    model.entry_count = 1;
    Session session(model, weights);
    CHECK(floats_of(session.call("affine", {floats("x", {1, 3}, Floats(3))})[0]) == Floats{10, 20});
    CHECK_THROWS_WITH(session.call("affine", {floats("x", {5, 3}, Floats(15))}, {{"shift", 9}}),
                      contains("too little memory for the intermediate tensors of entry 'affine'"));
  }
}

TEST_CASE("a session explains what it refuses") {
  const fh_model model = test::affine_model();
  Session session(model, affine_weights(model));
  const Floats six(6), many(18);
  CHECK_THROWS_WITH(session.call("afine", {}),
                    contains("no entry 'afine'; the nearest names are 'affine' and"));
  CHECK_THROWS_WITH(session.call("affine", {}), "entry 'affine' needs the input 'x', f32[batch, 3]");
  CHECK_THROWS_WITH(session.call("affine", {floats("X", {2, 3}, six)}),
                    contains("no input 'X'; the nearest name is 'x'"));
  CHECK_THROWS_WITH(session.call("affine", {floats("x", {6}, six)}),
                    "input 'x' has the shape [6], but entry 'affine' takes f32[batch, 3]");
  CHECK_THROWS_WITH(session.call("affine", {floats("x", {3, 2}, six)}),
                    contains("f32[batch, 3], here [3, 3]"));
  CHECK_THROWS_WITH(session.call("affine", {floats("x", {6, 3}, many)}),
                    "input 'x' has the shape [6, 3], so size 'batch' is 6, outside 1..5");
  CHECK_THROWS_WITH(session.call("affine", {floats("x", {1, 3}, six)}), contains("has 24 bytes"));
  CHECK_THROWS_WITH(session.call("affine", {{"x", "f64", {1, 3}, {}}}), contains("input 'x' is f64"));
  CHECK_THROWS_WITH(session.call("affine", {floats("x", {2, 3}, six)}, {{"batch", 1}}),
                    contains("here [1, 3]"));
  CHECK_THROWS_WITH(session.call("affine", {floats("x", {2, 3}, six)}, {{"shfit", 1}}),
                    contains("no size 'shfit'; the nearest names are 'shift'"));
  CHECK_THROWS_WITH(Session(model, nullptr, 0), contains("thread count"));
  CHECK_THROWS_WITH(pack_weights(model, [](const fh_parameter&) { return io::Bytes(); }),
                    contains("'weight' was given 0 bytes"));
}

TEST_CASE("sizes are solved from extents with arithmetic") {
  const fh_size sizes[]{{"B", 1, 8}, {"T", 2, 64}};
  const fh_model model{.size_count = 2, .sizes = sizes};
  const fh_factor factors[]{{0, 0, 1}, {1, 0, 1}, {1, 3, 4}};
  const fh_term product{1, 2, factors}, quarter{1, 1, &factors[2]};
  const fh_extent extents[]{
      {"B * T", 0, 1, &product}, sum_of<1>("T - 1", -1), {"ceil(T / 4)", 0, 1, &quarter}};
  const int64_t read[]{0, 1};
  const auto infer = [&](int first_axis, const io::Shape& shape, const NamedSizes& given = {}) {
    const fh_tensor input{"x", FH_F32, std::ssize(shape), extents + first_axis};
    return infer_sizes(model, {"e", nullptr, 2, read, 1, &input}, std::span(&shape, 1), given);
  };

  CHECK(infer(0, {30, 9, 3}) == Sizes{3, 10});
  CHECK(infer(0, {30}, {{"B", 5}}) == Sizes{5, 6});
  CHECK(infer(2, {3}, {{"T", 11}}) == Sizes{1, 11});
  CHECK_THROWS_WITH(infer(0, {31, 9}), contains("takes f32[B * T, T - 1]"));
  CHECK_THROWS_WITH(infer(0, {30, 9, 2}), contains("here [30, 9, 3]"));
  CHECK_THROWS_WITH(infer(0, {30}), contains("do not settle size 'B'"));
  CHECK_THROWS_WITH(infer(2, {3}), contains("do not settle size 'T'"));
  CHECK_THROWS_WITH(infer(1, {INT64_MAX}), contains("outside 2..64"));
}

TEST_CASE("the largest sizes respect the entry's checks") {
  const fh_model affine = test::affine_model();
  CHECK(largest_sizes(affine, affine.entries[0]) == Sizes{5, 9});
  const fh_model language = test::cached_language_model();
  fh_entry next = language.entries[0];
  CHECK(largest_sizes(language, next) == Sizes{test::toy_context - test::toy_chunk, test::toy_chunk, 1});

  const fh_size_check never{sum_of<1>("chunk"), fixed(0)};
  next.size_checks = &never;
  CHECK_THROWS_WITH(largest_sizes(language, next), contains("found no sizes"));
}

} // namespace
} // namespace fh::host
