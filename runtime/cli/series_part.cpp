#include "runtime/cli/parts.h"
#include "runtime/train/forecast.h"

namespace fh::host {

const CsvPart fh_series_part = CsvPart::of<training::SeriesData, training::Forecasts>();

} // namespace fh::host
