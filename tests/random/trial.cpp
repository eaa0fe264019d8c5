#include "tests/random/trial.h"

#include "tests/random/leeway.h"
#include "tests/support/harness/differences.h"
#include "tests/support/harness/expected.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/runs.h"

#include <llvm/Support/Regex.h>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <iostream>
#include <sstream>

namespace fh::test {
namespace {

constexpr rlim_t most_cpu_seconds = 60;
constexpr int reported_status = 3;

[[noreturn]] void be_the_child(const std::function<std::string()>& trial, int pipe) {
  dup2(pipe, STDERR_FILENO);
  const rlimit time{most_cpu_seconds, most_cpu_seconds + 1};
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CPU, &time);
  setrlimit(RLIMIT_CORE, &no_core);
  // A test framework's handlers would report for the parent.
  for (const int number : {SIGSEGV, SIGABRT, SIGFPE, SIGILL, SIGBUS}) std::ignore = signal(number, SIG_DFL);
  std::string fault;
  try {
    fault = trial();
  } catch (const std::exception& error) {
    fault = error.what();
  }
  std::cerr << fault << std::flush;
  _exit(fault.empty() ? 0 : reported_status);
}

std::string without_warnings(const std::string& output) {
  std::string kept;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);)
    if (line.find("the loss does not depend on") == std::string::npos) kept += line + '\n';
  return kept;
}

/// Returns whether finite differences can check the graph: no op has a step, a kink or a custom gradient.
bool is_smooth(const std::string& text) {
  const llvm::Regex rough(
      R"x("(abs|floor|round|max|min|eq|ne|lt|le)"|top_k|_gradient|compute<int8|convert.*<b?f.*->.*<(i|bool))x",
      llvm::Regex::Newline);
  return !rough.match(text);
}

/// Returns whether every float result is an exact zero but for rounding, as attention's gradient is when all
/// keys are equal. Finite differences cannot measure the slope of such results.
bool is_only_rounding(const Arrays& results) {
  return llvm::all_of(llvm::make_second_range(results), [](const Array& array) {
    const auto is_tiny = [](Number element) { return std::abs(element.real) < 1e-13; };
    return !is_float(array.dtype) || llvm::all_of(array.elements, is_tiny);
  });
}

/// The evaluator's gradients come from the compiler's own autodiff pass, so finite differences check them.
std::string wrong_slope(const Case& graph, const Instance& forward) {
  const Instance backward = in_f64(Instance(graph, Form::gradients));
  const Instance wide = in_f64(forward);
  if (backward.variables.empty() || is_only_rounding(expected_results(wide).back())) return {};
  const std::string difference = first_wrong_slope(wide, backward, {expected_results(backward).back()});
  return difference.empty() ? "" : "wrong slope\n" + difference;
}

} // namespace

std::string fault_in(const Case& graph, const std::string& target, int threads) {
  const Instance instance(graph);
  Leeway leeway(instance, target.ends_with("+tf32"));
  const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, target);
  const std::vector<RawOutputs> alone = run(*model, instance);
  if (const std::string difference = leeway.mismatch(alone); !difference.empty())
    return "mismatch\n" + difference;
  const Placement placement = threads % 2 == 0 ? Placement::at_start : Placement::misaligned;
  if (run(*model, instance, threads, placement) != alone) return "other bits on more threads";
  return is_smooth(instance.text) && !graph.options.has_two_entries ? wrong_slope(graph, instance) : "";
}

std::string isolated(const std::function<std::string()>& trial) {
  std::array<int, 2> ends{};
  require(pipe(ends.data()) == 0, "cannot make a pipe");
  std::cout.flush();
  const pid_t child = fork();
  require(child >= 0, "cannot start a process");
  if (child == 0) be_the_child(trial, ends[1]);

  close(ends[1]);
  std::string output;
  std::array<char, 4096> buffer{};
  for (ssize_t count = 0; (count = read(ends[0], buffer.data(), buffer.size())) > 0;)
    output.append(buffer.data(), count);
  close(ends[0]);
  int status = 0;
  require(waitpid(child, &status, 0) == child, "cannot wait for a process");
  if (status == 0) return {};
  output = without_warnings(output);
  if (WIFSIGNALED(status)) return std::string(strsignal(WTERMSIG(status))) + ": " + output;
  return WEXITSTATUS(status) == reported_status ? output : "exit: " + output;
}

std::string kind_of(const std::string& fault) {
  std::string kind = fault.substr(0, fault.find_first_of("\n[<"));
  std::erase_if(kind, [](char character) { return std::isdigit(character) != 0; });
  return kind;
}

} // namespace fh::test
