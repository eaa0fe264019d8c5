#pragma once

#include "runtime/train/forecast.h"

namespace fh::training {

/// Scores forecasts of rows that are known, beside naive ones: in total, and for each series.
Scores backtest(const Forecasts& forecasts);

} // namespace fh::training
