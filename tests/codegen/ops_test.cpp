// Holds generated code to the reference evaluator. To run one case: ops_test -c "NAME"
#include "tests/codegen/cases/cases.h"
#include "tests/support/catch.h"
#include "tests/support/harness/expected.h"
#include "tests/support/harness/guarded_session.h"
#include "tests/support/harness/jit.h"

namespace fh::test {
namespace {

std::string spelling(const Sizes& sizes) {
  std::string out;
  for (const auto& [name, value] : sizes) out += name + " = " + std::to_string(value) + "; ";
  return out;
}

RawOutputs state_of(GuardedSession& session, const Instance& instance) {
  return instance.has_state ? session.call("state", {}, {}) : RawOutputs();
}

void check_that_one_more_is_refused(GuardedSession& session, const fh_model& model,
                                    const Instance& instance) {
  const RawOutputs before = state_of(session, instance);
  for (const fh_size& size : std::span(model.sizes, model.size_count)) {
    Sizes sizes = instance.calls.back().sizes;
    sizes[size.name] = size.max + 1;
    CHECK_THROWS_WITH(session.call("main", sizes, instance.calls.back().inputs), contains("refused"));
  }
  CHECK((state_of(session, instance) == before));
}

std::vector<RawOutputs> run(const fh_model& model, const Instance& instance, int threads,
                            Placement placement) {
  GuardedSession session(model, instance.parameters, threads, placement);
  std::vector<RawOutputs> results;
  for (const Instance::Call& call : instance.calls) {
    results.push_back(session.call("main", call.sizes, call.inputs));
    results.back().merge(state_of(session, instance));
  }
  check_that_one_more_is_refused(session, model, instance);
  return results;
}

/// The first difference from the reference, or nothing.
std::string first_mismatch(const std::vector<RawOutputs>& results, const std::vector<Arrays>& expected,
                           const Instance& instance, Match match) {
  for (size_t call = 0; call < results.size(); ++call) {
    for (const auto& [name, wanted] : expected[call]) {
      const Array actual(wanted.dtype, wanted.shape, results[call].at(name));
      if (const std::string why = mismatch(actual, wanted, match); !why.empty())
        return named("call ", call, "; ", spelling(instance.calls[call].sizes), "output ", name, ": ", why);
    }
  }
  return {};
}

void check(const Case& one) {
  const Instance instance(one);
  const std::vector<Arrays> expected = expected_results(instance);
  for (const std::string& target : runnable_targets()) {
    CAPTURE(target);
    const std::shared_ptr<const fh_model> model = compile_and_load(instance.text, target);
    const std::vector<RawOutputs> alone = run(*model, instance, 1, Placement::at_end);
    const std::string difference = first_mismatch(alone, expected, instance, one.options.match);
    CAPTURE(difference);
    CHECK(difference.empty());
    CHECK((run(*model, instance, 2, Placement::at_start) == alone));
    CHECK((run(*model, instance, 3, Placement::misaligned) == alone));
    CHECK((run(*model, instance, 7, Placement::at_end) == alone));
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
