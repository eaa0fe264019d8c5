// Calls a compiled model with every buffer guarded, and the working memory poisoned before each call.
#pragma once

#include "compiler/reference/array.h"
#include "runtime/core/device.h"
#include "tests/support/harness/guarded.h"

#include <memory>

namespace fh::test {

using RawOutputs = std::map<std::string, std::vector<std::byte>>;

class GuardedSession {
public:
  /// Runs the packers too. For a GPU, `threads` is also the most blocks in a launch, and the driver guards.
  GuardedSession(const fh_model& model, const fhc::reference::Arrays& parameters, int threads,
                 Placement placement);
  GuardedSession(GuardedSession&&) = delete;

  /// Throws if the call is refused, or writes where it should not.
  RawOutputs call(std::string_view entry, const fhc::reference::Sizes& sizes,
                  const fhc::reference::Arrays& inputs);

private:
  std::vector<std::vector<std::byte>> run(const fh_entry& entry, const std::vector<int64_t>& sizes,
                                          const std::vector<std::vector<std::byte>>& inputs);

  Placement placement_;
  Guarded weights_;
  Guarded state_;
  Guarded arena_;
  Guarded scratch_;
  std::unique_ptr<fh_team, decltype(&fh_team_destroy)> team_{nullptr, fh_team_destroy};
  fh_context context_{};
  std::unique_ptr<fh_device, decltype(&fh_device_close)> device_{nullptr, fh_device_close};
  std::unique_ptr<fh_context, decltype(&fh_device_detach)> attached_{nullptr, fh_device_detach};
};

} // namespace fh::test
