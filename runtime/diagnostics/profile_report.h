// Profiles and ceilings, for people, for programs and for Perfetto.
#pragma once

#include "runtime/diagnostics/ceilings.h"
#include "runtime/diagnostics/profiler.h"

namespace fh::host {

std::string as_text(const Ceilings& ceilings);
std::string as_text(const Profile& profile, const Ceilings& ceilings);

std::string as_json(const Ceilings& ceilings);
/// An object with a member for each profile.
std::string as_json(std::span<const Profile> profiles, const Ceilings& ceilings);

/// In Chrome's trace event format.
std::string as_trace(std::span<const Profile> profiles, const fh_launch_table& launches);

} // namespace fh::host
