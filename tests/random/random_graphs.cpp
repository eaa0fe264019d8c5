// Holds the compiler to the evaluator on the random graphs of a range of seeds.
#include "tests/random/shrink.h"
#include "tests/random/spelling.h"
#include "tests/random/trial.h"
#include "tests/support/harness/jit.h"

#include <llvm/ADT/StringExtras.h>

#include <iostream>

namespace fh::test {
namespace {

constexpr std::string_view usage = R"(usage: random_graphs FIRST COUNT [TARGET,...] [--shrink] [--show]

Seeds take the targets in turns, by default those of x86-64. A GPU's are cuda:sm_80 and cuda:sm_90, with or
without +tf32. --shrink prints a small op case for each fault, and --show each graph as it is.
)";

struct Sweep {
  uint64_t first = 0;
  uint64_t count = 0;
  std::vector<std::string> targets = all_targets();
  bool shrinks = false;
  bool shows = false;
};

std::optional<Sweep> sweep_from(std::vector<llvm::StringRef> words) {
  Sweep sweep;
  sweep.shrinks = std::erase(words, "--shrink") > 0;
  sweep.shows = std::erase(words, "--show") > 0;
  if (words.size() < 2 || words.size() > 3 || !llvm::to_integer(words[0], sweep.first) ||
      !llvm::to_integer(words[1], sweep.count))
    return std::nullopt;
  if (words.size() == 3) {
    const auto names = llvm::split(words[2], ',');
    sweep.targets = {names.begin(), names.end()};
  }
  return sweep;
}

/// Returns the kind of the fault, or nothing.
std::string try_seed(const Sweep& sweep, uint64_t seed) {
  const std::string& target = sweep.targets[seed % sweep.targets.size()];
  const int threads = std::array{2, 3, 2, 3, 2, 3, 7}[seed % 7];
  const auto trial = [&](const Case& graph) {
    return isolated([&] { return fault_in(graph, target, threads); });
  };
  const RandomGraph graph = graph_of(recipe_from(seed));
  if (sweep.shows) std::cout << spelled(graph);
  const std::string fault = trial(graph.source);
  if (fault.empty()) return {};
  std::cout << "seed " << seed << " on " << target << ": " << fault << std::flush;
  if (sweep.shrinks) {
    const RandomGraph small =
        shrunk(graph.recipe, [&](const Case& smaller) { return kind_of(trial(smaller)) == kind_of(fault); });
    std::cout << "shrunk: " << trial(small.source) << spelled(small) << std::flush;
  }
  return kind_of(fault);
}

bool is_clean(const Sweep& sweep) {
  // What LLVM sets up at first use is then set up in every child. No code runs, so no driver is loaded.
  const Instance first({"first", {{f32, {3}}}, [](Tensor x) { return -x; }});
  for (const std::string& target : sweep.targets) compile_and_load(first.text, target);

  std::map<std::string, std::vector<std::string>> seeds;
  uint64_t faults = 0;
  for (uint64_t done = 1; done <= sweep.count; ++done) {
    if (const std::string kind = try_seed(sweep, sweep.first + done - 1); !kind.empty()) {
      seeds[kind].push_back(std::to_string(sweep.first + done - 1));
      ++faults;
    }
    if (done % 100 == 0 || done == sweep.count) std::cout << done << " graphs, " << faults << " faults\n";
  }
  for (const auto& [kind, list] : seeds) std::cout << kind << ": " << llvm::join(list, " ") << '\n';
  return faults == 0;
}

} // namespace
} // namespace fh::test

int main(int argc, char** argv) try {
  const std::optional<fh::test::Sweep> sweep = fh::test::sweep_from({argv + 1, argv + argc});
  if (sweep) return fh::test::is_clean(*sweep) ? 0 : 1;
  std::cerr << fh::test::usage;
  return 2;
} catch (const std::exception& error) {
  std::cerr << "random_graphs: " << error.what() << '\n';
  return 1;
}
