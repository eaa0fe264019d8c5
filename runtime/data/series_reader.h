#pragma once

#include "runtime/data/series.h"

namespace fh::training {

/// Fills in a SeriesFile that has only its name.
void read_series_file(SeriesFile& file, const SeriesLayout& layout, fh_dtype dtype,
                      const std::optional<Calendar>& trained, const Note& note);

} // namespace fh::training
