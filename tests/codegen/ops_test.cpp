// Holds generated code to the reference evaluator. To run one case: ops_test -c "NAME"
#include "runtime/session/session.h"
#include "tests/codegen/cases/cases.h"
#include "tests/support/catch.h"
#include "tests/support/harness/expected.h"
#include "tests/support/harness/jit.h"
#include "tests/support/harness/runs.h"

namespace fh::test {
namespace {

void check_that_one_more_is_refused(const fh_model& model, const Instance& instance) {
  GuardedSession session(model, instance.parameters, 1, Placement::at_end);
  session.call("main", instance.calls[0].sizes, instance.calls[0].inputs);
  const RawOutputs before = state_of(session, instance);
  for (const int64_t number : host::sizes_of(host::require_entry(model, "main"))) {
    const fh_size& size = model.sizes[number];
    Sizes sizes = instance.calls.back().sizes;
    sizes[size.name] = size.max + 1;
    CHECK_THROWS_WITH(session.call("main", sizes, instance.calls.back().inputs), contains("refused"));
  }
  CHECK((state_of(session, instance) == before));
}

/// Compiling takes most of the time, so each case takes one target; gradients_test gives it the other
/// two. Integer products differ the most between targets, so they also take those that have to be emulated.
std::vector<std::string> targets_for(const Case& one) {
  const std::vector<std::string> all = one.name.starts_with("quantized") ? all_targets() : runnable_targets();
  return std::getenv("FHC_EVERY_TARGET") != nullptr ? all : std::vector{target_for(one.name, all, 2)};
}

void check(const Case& one) {
  const Instance instance(one);
  const std::vector<Arrays> expected = expected_results(instance);
  for (const std::string& target : targets_for(one)) {
    CAPTURE(target);
    const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, target);
    const std::vector<RawOutputs> alone = run(*model, instance);
    const std::string difference = first_mismatch(alone, expected, instance, one.options.match);
    CAPTURE(difference);
    CHECK(difference.empty());
    CHECK(is_the_same_on_more_threads(*model, instance, alone));
    check_that_one_more_is_refused(*model, instance);
  }
}

TEST_CASE("generated code agrees with the reference, with the same bits on any number of threads") {
  static const Cases cases = all_cases();
  for (const Case& one : cases) {
    DYNAMIC_SECTION(one.name) { check(one); }
  }
}

} // namespace
} // namespace fh::test
