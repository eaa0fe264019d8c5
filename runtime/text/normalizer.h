#pragma once

#include "runtime/text/tokenizer_description.h"

#include <span>

namespace fh::language {

std::string normalized(std::string_view text, std::span<const normalize::Step> steps);

/// The most bytes that the step makes of one.
std::size_t growth_by(const normalize::Step& step);

} // namespace fh::language
