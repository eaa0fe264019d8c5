// Texts, tensors, the order of examples, and a trained model's state.
#include "runtime/data/batches.h"
#include "runtime/weights/packing.h"
#include "tests/runtime/train/toy_trainee.h"
#include "tests/support/strings.h"

#include <cmath>
#include <cstring>
#include <numeric>
#include <set>

namespace fh::test {
namespace {

TEST_CASE("each epoch takes every example once, in an order of its own") {
  const int64_t count = GENERATE(1, 2, 16, 17, 1000);
  const auto epoch = [&](uint64_t seed, int64_t number) {
    std::vector<int64_t> order(count);
    for (int64_t i = 0; i < count; ++i)
      order[i] = training::shuffled_example(seed, number * count + i, count);
    return order;
  };
  const std::vector<int64_t> order = epoch(0, 3);
  const std::set<int64_t> seen(order.begin(), order.end());
  CHECK((std::ssize(seen) == count && *seen.begin() == 0 && *seen.rbegin() == count - 1));
  if (count > 2) CHECK((order != epoch(0, 4) && order != epoch(1, 3)));
}

TEST_CASE("a model of bytes generates from its checkpoint, packed or not") {
  const ToyTrainee toy(bigram_trainee(), "train.steps = 40");
  toy.folder.write("data", "\xFF" + repeated("a\"é\\ \n", 40));
  toy.folder.write("tokenizer.json", "of another model");
  CHECK(figure_after(toy.output(toy.train("run")), "validation loss: ") < 0.1);
  toy.output({"pack", "--weights", toy.path("run.safetensors")});
  for (const char* weights : {"run.safetensors", "toy.fhw"})
    CHECK(toy.output({"generate", "--weights", toy.path(weights), "--prompt", "a", "--max-tokens", "7"}) ==
          "\"é\\ \na");

  toy.folder.write("data", "short");
  CHECK_THAT(toy.error(toy.train("short")), contains("and one row takes 8"));
}

TEST_CASE("a given tokenizer travels in the checkpoint") {
  const ToyTrainee toy(bigram_trainee(), "train.steps = 40");
  const auto tokenizer = [&](const std::string& last_id) {
    return toy.folder.write(
        "words.json",
        R"({"decoder": {"type": "Fuse"}, "model": {"merges": ["a b"], "vocab": {"a": 0, "b": 1, "ab": 2, "c": )" +
            last_id + "}}}");
  };
  toy.folder.write("data", repeated("abc", 100));
  CHECK_THAT(toy.error(toy.train("run", {"--tokenizer", tokenizer("300")})),
             contains("has the token 300 at position 1, outside the model's 0..255"));
  toy.output(toy.train("run", {"--tokenizer", tokenizer("3"), "--steps", "20"}));
  std::filesystem::remove(toy.path("words.json"));
  toy.output(toy.train("run", {"--resume"}));
  CHECK(toy.output({"generate", "--weights", toy.path("run.safetensors"), "--prompt", "c", "--max-tokens",
                    "3"}) == "abcab");
}

TEST_CASE("a model trains on tensors, and predicts for each row") {
  const ToyTrainee toy(linear_forecaster(), "train.steps = 1000");
  std::vector<double> past(300), target(100);
  for (size_t i = 0; i < past.size(); ++i) past[i] = std::sin(static_cast<double>(i * i));
  for (size_t i = 0; i < target.size(); ++i) target[i] = past[i * 3] - 2 * past[i * 3 + 1];
  const io::TensorView inputs = tensor("past", "f64", {50, 3, 2}, past);
  toy.save("data", {inputs, tensor("target", "f64", {50, 2, 1}, target)});
  CHECK_THAT(toy.run(toy.train("run")).err, contains("45 examples for training, 5 for validation"));

  toy.save("data", {inputs});
  toy.output(toy.predict("run", {"--out", toy.path("out")}));
  const Floats predicted = toy.load("out", "prediction");
  REQUIRE(predicted.size() == target.size());
  for (size_t i = 0; i < target.size(); ++i) CHECK(predicted[i] == Approx(target[i]).margin(0.01));

  // Without the targets it is another file, in which the examples of training are still recognised.
  CHECK_THAT(toy.error(toy.predict("run", {"--test", "--out", toy.path("out")})),
             contains("trained on all its rows"));

  CHECK_THAT(toy.error(toy.train("bad")), contains("has no tensor for the input 'target'"));
  toy.save("data", {inputs, tensor("target", "f64", {25, 4, 1}, target)});
  CHECK_THAT(toy.error(toy.train("bad")), contains("'target' has 25 rows, but 'past' has 50"));
  target[15] = NAN;
  toy.save("data", {inputs, tensor("target", "f64", {50, 2, 1}, target)});
  CHECK_THAT(toy.error(toy.train("bad")), contains("'target' holds nan in row 7"));
}

TEST_CASE("tensors that are sorted by class give each class its share of the test") {
  const ToyTrainee toy(linear_forecaster(), "train.steps = 1\ndata.split = [0.8, 0, 0.2]");
  Floats past(300), target(100);
  std::iota(past.begin(), past.end(), 0);
  std::vector<int32_t> classes(50);
  for (size_t row = 0; row < classes.size(); ++row) classes[row] = static_cast<int32_t>(row / 5);
  toy.save("data", {tensor("past", "f32", {50, 3, 2}, past), tensor("target", "f32", {50, 2, 1}, target),
                    tensor("class", "i32", {50}, classes)});
  toy.output(toy.train("run"));
  toy.output(toy.predict("run", {"--test", "--out", toy.path("out")}));

  const io::Checkpoint out(toy.path("out"));
  std::vector<int64_t> rows(10);
  std::memcpy(rows.data(), out.require("test_rows", io::Shape{10}).bytes.data(), 10 * sizeof(int64_t));
  for (int64_t i = 0; i < 10; ++i) CHECK(classes[rows[i]] == i);
}

TEST_CASE("trained parameters start as the weights, and NaN is refused before it reaches them") {
  const fh_model model = linear_forecaster();
  host::Session session(model, host::pack_weights(model, host::seeded_parameters(model)));
  const auto state = [&] { return std::string(io::as_text(session.state())); };
  const std::string initial = state();
  CHECK(initial.find_first_not_of('\0') < 4);

  Floats past(6, 1), target{1, NAN};
  const std::vector inputs{tensor("past", "f32", {1, 3, 2}, past),
                           tensor("target", "f32", {1, 2, 1}, target)};
  CHECK_THROWS_WITH(session.call("train", inputs), "input 'target' holds NaN or infinity at position 1");
  CHECK(state() == initial);
  target[1] = 1;
  session.call("train", inputs);
  CHECK(state() != initial);
  session.reset_state();
  CHECK(state() == initial);
}

TEST_CASE("bench times a language model's training step, or one entry alone") {
  const ToyProgram toy(bigram_trainee());
  CHECK_THAT(toy.output({"bench", "--repeat", "1"}), contains("decode: ") && contains("train: median"));
  CHECK_THAT(toy.output({"bench", "--repeat", "1", "--entry", "evaluate"}),
             contains("evaluate: median") && !contains("train") && !contains("decode"));
  CHECK_THAT(toy.error({"bench", "--entry", "trian"}), contains("no entry 'trian'"));
}

} // namespace
} // namespace fh::test
