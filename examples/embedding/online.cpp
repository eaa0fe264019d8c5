// Online learning inside a C++ program: the model follows a process that changes halfway, and what it has
// learnt is saved.
//
//   fhc build examples/learner.cpp --emit static -o liblearner.a
//   c++ -std=c++20 -I. examples/embedding/online.cpp liblearner.a -o online
//   ./online learner.fhw learnt.safetensors
#include "learner.hpp"

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>

namespace {

constexpr int batch = 16;

void check(const learner::Status& status) {
  if (status) return;
  std::fprintf(stderr, "%s\n", status.message());
  std::exit(1);
}

/// Learns y = sin(2a) + slope * b. The loss is that of each batch before the model has seen it.
float follow(learner::Context& model, float slope, std::mt19937& random) {
  std::uniform_real_distribution<float> draw(-1, 1);
  std::array<float, batch * LEARNER_LEARN_X_DIM1> x;
  std::array<float, batch> y;
  float loss, rate, gradient_norm;
  for (int step = 0; step <= 600; ++step) {
    for (float& value : x) value = draw(random);
    for (int row = 0; row < batch; ++row) y[row] = std::sin(2 * x[2 * row]) + slope * x[2 * row + 1];
    check(model.learn(batch, x, y, {&loss, 1}, {&rate, 1}, {&gradient_norm, 1}));
    if (step % 200 == 0) std::printf("slope %+.0f, step %3d: loss %.4f\n", slope, step, loss);
  }
  return loss;
}

} // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fprintf(stderr, "usage: online WEIGHTS.fhw OUT.safetensors\n");
    return 2;
  }
  learner::Weights weights;
  learner::Context model;
  check(weights.load_file(argv[1]));
  check(model.create(weights));

  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): runs are to repeat
  const float before = follow(model, 1, random);
  const float after = follow(model, -1, random);
  check(model.save_checkpoint(argv[2]));
  return before < 0.01 && after < 0.01 ? 0 : 1;
}
