// Which rows of each series are for training, validation and test, and which a model has seen.
#pragma once

#include "runtime/data/series.h"

namespace fh::training {

/// Gives the bounds of the parts in each series' rows. Series that have times are all cut at the same ones,
/// since otherwise the test of one would lie in the training time of another, and so be partly known.
std::vector<Split::Bounds> split_series(const SeriesFile& file, const SeriesLayout& layout);

/// Adds the rows for training and validation to what `fitted` has seen.
void record_seen_rows(const SeriesFile& file, const SeriesLayout& layout,
                      std::span<const Split::Bounds> bounds, Fitted& fitted);

/// Tells for each row of a series whether the model has seen it, or the other series at its time.
std::vector<bool> find_seen_rows(const Series& series, const SeriesFile& file, const SeriesLayout& layout,
                                 const Fitted& fitted);

} // namespace fh::training
