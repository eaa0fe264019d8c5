#include "runtime/cli/parts.h"

namespace fh::host {
namespace {

std::unique_ptr<training::SeriesData> open_series_data(const std::filesystem::path& path,
                                                       const fh_entry& entry,
                                                       const training::Options& options, bool split,
                                                       const training::Note& note) {
  return std::make_unique<training::SeriesData>(path, entry, options, split, note);
}

} // namespace

const SeriesPart fh_series_part = {open_series_data};

} // namespace fh::host
