// The cost model against matmuls that were timed on an H200, in f16 with f32 sums.
#include "codegen/cuda/cost.h"
#include "tests/support/catch.h"

#include <iostream>

namespace fhc::cuda {
namespace {

struct Problem {
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

constexpr std::array<Problem, 7> problems = {{{512, 6144, 4096},
                                              {512, 4096, 4096},
                                              {512, 28672, 4096},
                                              {512, 4096, 14336},
                                              {4096, 4096, 4096},
                                              {4096, 4096, 14336},
                                              {512, 9728, 896}}};

struct Timings {
  const char* structure;
  Effort effort;
  TileSize tile;
  std::array<double, problems.size()> teraflops;
};

constexpr Effort by_mma{.cores = Cores::mma, .products = 1, .left = {2}, .right = {2}};
constexpr Effort halves{.cores = Cores::wgmma, .products = 1, .left = {2}, .right = {2}};
constexpr Effort q4_0{
    .cores = Cores::wgmma, .products = 1, .left = {2}, .right = {4.5 / 8, unpacking_instructions}};

constexpr std::array<Timings, 6> measured = {
    {{"mma.sync", by_mma, {128, 128}, {287, 324, 383, 347, 342, 365, 244}},
     {"cp.async", halves, {128, 128}, {484, 588, 584, 645, 540, 533, 325}},
     {"TMA", halves, {128, 128}, {469, 583, 577, 648, 555, 549, 298}},
     {"TMA, wide", halves, {128, 256}, {540, 384, 597, 437, 603, 653, 279}},
     {"Q4_0", q4_0, {128, 128}, {430, 568, 578, 623, 481, 587, 321}},
     {"Q4_0, tall", q4_0, {256, 128}, {469, 320, 542, 345, 606, 593, 276}}}};

TEST_CASE("the model gives each measured rate to within a quarter") {
  double worst = 0;
  for (const auto& [structure, effort, tile, teraflops] : measured) {
    for (size_t i = 0; i < problems.size(); ++i) {
      const auto [rows, columns, depth] = problems[i];
      const double seconds =
          launch_seconds(tile_seconds(effort, tile, depth), rows / tile.rows * (columns / tile.columns));
      const double error =
          std::abs((2e-12 * static_cast<double>(rows * columns * depth) / seconds / teraflops[i]) - 1);
      INFO(structure << ", problem " << i);
      CHECK(error < 0.25);
      worst = std::max(worst, error);
    }
  }
  std::cout << "the worst error is " << 100 * worst << "%\n";
}

} // namespace
} // namespace fhc::cuda
