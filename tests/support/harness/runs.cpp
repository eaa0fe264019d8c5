#include "tests/support/harness/runs.h"

#include "tests/support/harness/expected.h"

namespace fh::test {

RawOutputs state_of(GuardedSession& session, const Instance& instance) {
  return instance.has_state ? session.call("state", {}, {}) : RawOutputs();
}

std::vector<RawOutputs> run(const fh_model& model, const Instance& instance, int threads,
                            Placement placement) {
  GuardedSession session(model, instance.parameters, threads, placement);
  std::vector<RawOutputs> results;
  for (const Instance::Call& call : instance.calls) {
    results.push_back(session.call(call.entry, call.sizes, call.inputs));
    results.back().merge(state_of(session, instance));
  }
  return results;
}

bool is_the_same_on_more_threads(const fh_model& model, const Instance& instance,
                                 const std::vector<RawOutputs>& alone) {
  // An interpreter is slow, and the host's placement means nothing on a device.
  if (model.device != nullptr) return run(model, instance, 3, Placement::misaligned) == alone;
  return run(model, instance, 2, Placement::at_start) == alone &&
         run(model, instance, 3, Placement::misaligned) == alone && run(model, instance, 7) == alone;
}

std::string first_mismatch(const std::vector<RawOutputs>& results, const std::vector<Arrays>& expected,
                           const Instance& instance, Match match) {
  for (size_t call = 0; call < results.size(); ++call) {
    for (const auto& [name, wanted] : expected[call]) {
      const std::string why = mismatch({wanted.dtype, wanted.shape, results[call].at(name)}, wanted, match);
      if (why.empty()) continue;
      Text place = text("call ", call, "; ");
      for (const auto& [size, value] : instance.calls[call].sizes) place << size << " = " << value << "; ";
      return std::string(text(place, "output ", name, ": ", why).view());
    }
  }
  return {};
}

} // namespace fh::test
