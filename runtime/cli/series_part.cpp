#include "runtime/cli/parts.h"

namespace fh::host {

const SeriesPart fh_series_part = {[](const std::filesystem::path& path, const fh_entry& entry,
                                      const training::Options& options, bool split,
                                      const training::Note& note) {
  return std::make_unique<training::SeriesData>(path, entry, options, split, note);
}};

} // namespace fh::host
